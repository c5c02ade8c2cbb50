"""Does `compact` have as many hidden units as the network that made the rows, or one more?

Run as `python -m studies.benchmarks.accuracy.true_size`.
"""

import click
import numpy as np
import pandas as pd

import structsearch

INPUT_COUNT = 8


def generate_network_table(unit_count: int, row_count: int, noise: float, seed: int) -> pd.DataFrame:
    """Rows made by tanh units, plus noise whose deviation is the fraction `noise` of the signal's.

    The units have orthogonal directions, are steep enough to bend and carry similar weight. So no unit can
    be left out or replaced by a straight line, and the true size is well defined.
    """
    rng = np.random.default_rng([unit_count, seed])
    directions = np.linalg.qr(rng.normal(size=(INPUT_COUNT, unit_count))).Q
    inputs = rng.normal(size=(row_count, INPUT_COUNT))
    hidden = np.tanh(inputs @ directions * rng.uniform(1.5, 2.5, unit_count) + rng.uniform(-1, 1, unit_count))
    signal = hidden @ (rng.choice([-1, 1], unit_count) * rng.uniform(0.7, 1.3, unit_count))
    frame = pd.DataFrame(inputs).add_prefix("x")
    return frame.assign(y=signal + rng.normal(scale=noise * signal.std(), size=row_count))


@click.command(context_settings={"show_default": True})
@click.option("--units", "sizes", multiple=True, default=tuple(range(2, 9)), type=click.IntRange(1, INPUT_COUNT))
@click.option("--seeds", "seed_count", default=3, type=click.IntRange(1))
@click.option("--rows", "row_count", default=1500)
@click.option("--noise", default=0.1, help="As a fraction of the signal's standard deviation.")
def main(sizes: tuple[int, ...], seed_count: int, row_count: int, noise: float) -> None:
    """Print the hidden layers of `compact`, at default settings, for each true size and seed."""
    click.echo(
        f"| true units | {' | '.join(f'seed {seed}' for seed in range(seed_count))} |\n|{' --- |' * (seed_count + 1)}"
    )
    match_count = 0
    for unit_count in sizes:
        selected_sizes = [
            list(
                structsearch.search(
                    generate_network_table(unit_count, row_count, noise, seed), target="y", seed=seed
                ).compact.hidden
            )
            for seed in range(seed_count)
        ]
        match_count += sum(hidden in ([unit_count], [unit_count + 1]) for hidden in selected_sizes)
        click.echo(f"| {unit_count} | {' | '.join(map(str, selected_sizes))} |")
    click.echo(f"\nThe true size, or one more, in {match_count} of {len(sizes) * seed_count} searches.")


if __name__ == "__main__":
    main()
