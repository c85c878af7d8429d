"""What turns the model of a trainer's own task into the identified robot. Exports copy it, so it needs only MuJoCo."""
