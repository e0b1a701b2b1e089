"""`--sense` states a formula's goal."""


def test_sense_is_that_of_the_goal_line(derive):
    by_option = derive(
        "show", "b'*x - x'*x", "--wrt", "x", "--sense", "maximize", "--only", "solve"
    )
    by_goal = derive("show", "maximize over x: b'*x - x'*x", "--only", "solve")

    assert by_option.output == by_goal.output
