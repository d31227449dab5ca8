"""How much of a fit can run in parallel: python -m benchmarks.threads [DATA] [--rows N ...]

The serial share is the part of a one-thread fit during which a second core would have nothing to do. The gain on 16
cores is a projection by schedule.py, in which SMO is hidden only while the update beside it lasts. With DATA, the gain
from a second thread is measured on the ordinary problems.
"""

import argparse
from functools import partial
from pathlib import Path

import widemargin
from benchmarks.ordinary import DEVELOPMENT, HELD_OUT
from benchmarks.scale import PARAMETERS, reference_problem
from benchmarks.schedule import projected
from benchmarks.table import Table, duration, geometric_mean, hardware, ratio
from benchmarks.timing import medians

_CORES = 16


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds suite/ and tables/")
    parser.add_argument("--rows", type=int, nargs="*", default=[50_000, 200_000])
    options = parser.parse_args()
    print(hardware())
    table = Table("Rows", "One thread", "Serial share", f"Projected gain on {_CORES} cores")
    widemargin.SVC(**PARAMETERS).fit(*reference_problem(50_000))
    for count in options.rows:
        fit = partial(widemargin.SVC(**PARAMETERS).fit, *reference_problem(count))
        (seconds, on_two), (again, on_many) = projected(fit, 2), projected(fit, _CORES)
        table.row(f"{count:,}", duration(seconds), f"{2 * on_two / seconds - 1:.1%}", ratio(again / on_many))
    if options.data:
        table, gains = Table("Case", "One thread", "Two", "Gain"), []
        for case in (*DEVELOPMENT, *HELD_OUT):
            kind, (rows, target, *_) = getattr(widemargin, case.estimator), case.load(options.data)
            times = medians({n: partial(kind(**case.parameters, n_jobs=int(n)).fit, rows, target) for n in "12"}, 1.0)
            gains.append(times["1"] / times["2"])
            table.row(case.name, *map(duration, times.values()), ratio(gains[-1]))
        table.row("Geometric mean", None, None, ratio(geometric_mean(gains)))


if __name__ == "__main__":
    main()
