"""What is fitted: setups over one space of parameters, each with a predictor that turns windows into residuals."""
