"""The plan that a model's queries run by. Making it compiles nothing."""

from hyperdp.passes.compile.plan import plan_for


def plan_of(model):
    problem = model.problem()
    batch = problem.batch
    return plan_for(batch.graph, batch.sizes, problem.picks, problem.centred, batch.may_guess)
