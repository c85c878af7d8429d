import rigs
from simtrue.identify.stage import identify
from simtrue.intervals.stage import intervals
from simtrue.job import load_job
from simtrue.logs.align import align
from simtrue.ranges.stage import ranges
from simtrue.settings import load_project

STOP = "joint.hinge.range_low"


def test_doubt_that_a_stop_is_there_puts_none_in_the_midst_of_the_motion(tmp_path):
    model = rigs.pendulum(actuator=rigs.SERVO)
    stopped = rigs.pendulum(actuator=rigs.SERVO, joint='range="-17.19 170" solreflimit="0.004 1"')  # at -0.3 rad
    rigs.project(tmp_path, rigs.pendulum_log(stopped, size=0.5), model, rigs.BASIC | {STOP: {}})
    job = load_job(load_project(tmp_path), "rig")
    aligned = align(job)
    estimate = identify(job, aligned)
    doubtful = intervals(job, aligned, estimate).allowing_for([{STOP: -1.0}])
    law = ranges(job, aligned, estimate, doubtful).distribution
    row = law.names.index(STOP)
    assert law.low[row] < -1 and -0.3 < law.high[row] < -0.2
