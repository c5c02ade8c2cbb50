"""Run the papers' experiments, and print each result beside the published one: python -m studies.papers [NAME...]"""

import click
from threadpoolctl import threadpool_limits

from studies.papers import conjugate_gradients, factorization, fault_diagnosis, initializers, spirals

EXPERIMENTS = {
    "initialisers": initializers,
    "fault-diagnosis": fault_diagnosis,
    "factorisation": factorization,
    "conjugate-gradients": conjugate_gradients,
    "spirals": spirals,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(EXPERIMENTS)))
@click.option("--runs", default=100, type=click.IntRange(1), show_default=True, help="Seeds, counted from 0.")
def main(names: tuple[str, ...], runs: int) -> None:
    """Run these experiments, or all."""
    with threadpool_limits(1):
        for name in names or EXPERIMENTS:
            table = EXPERIMENTS[name].run_experiment(runs).to_string(index=False, float_format="{:.4g}".format)
            click.echo(f"{EXPERIMENTS[name].__doc__}\n{table}\n\n")


if __name__ == "__main__":
    main()
