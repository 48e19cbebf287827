"""The households to simulate, and the occasions that lie ahead of them."""

from dataclasses import replace

import numpy as np

from brandchoice.analysis.setting import Setting
from brandchoice.arrays import Ints
from brandchoice.data.arrays import ranges
from brandchoice.errors import unknown
from brandchoice.terms.grid import Sample

MOST_OFFERS = 20_000_000  # past this, a sample of the households stands in for them all
GOLDEN = 0.6180339887498949


def _stand_ins(count: int, wanted: int, most: int, offers_each: float, seed: int) -> Ints:
    """Households to simulate: each several times if they are few, or a sample if they are very many."""
    most = min(most, max(1, int(MOST_OFFERS / offers_each)))
    if count > most:
        return np.sort(np.random.default_rng(seed).permutation(count)[:most])
    copies = min(-(-wanted // count), most // count, int(MOST_OFFERS / 4 / offers_each / count))
    return np.repeat(np.arange(count), max(1, copies))


def resized(setting: Setting, wanted: int, most: int) -> tuple[Setting, float]:
    """About `wanted` stand-ins for the setting's households, and how many households each one counts for."""
    panel = setting.sample.panel
    span = setting.sample.span
    anchor = setting.sample.anchor
    chosen = _stand_ins(len(span), wanted, most, len(panel.offer_alternative) / len(span), 0)
    panel = panel.select_households(chosen)
    shift = panel.household_start[:-1] - span[chosen, 0]
    sample = Sample(panel, span[chosen] + shift[:, None], anchor[chosen] + shift)
    return replace(setting, sample=sample), len(span) / len(chosen)


def projected(
    known: Setting, periods: int, shelves: str, wanted: int, most: int, seed: int
) -> tuple[Setting, float]:
    """Each household's past, then `periods` more occasions that repeat shelves that it has faced."""
    if shelves not in ("sampled", "last"):
        raise unknown("kind of shelves called", shelves, ("sampled", "last"))
    panel = known.sample.panel
    offers_each = len(panel.offer_alternative) * (1 / panel.n_households + periods / panel.n_occasions)
    chosen = _stand_ins(panel.n_households, wanted, most, offers_each, seed)
    begin = panel.household_start[chosen]
    end = panel.household_start[chosen + 1]
    own = begin + known.earlier[chosen]
    lengths = (end - own)[:, None]
    # Going through its past in a stride of the golden ratio covers a household's shelves evenly.
    places = (np.random.default_rng(seed).random((len(chosen), 1)) + np.arange(periods) * GOLDEN) % 1
    steps = (places * lengths).astype(np.int64) if shelves == "sampled" else np.tile(lengths - 1, periods)
    repeated = own[:, None] + steps
    start = np.append(0, np.cumsum(end - begin + periods))
    first, order = start[:-1] + end - begin, np.empty(start[-1], np.int64)
    order[ranges(start[:-1], first)] = ranges(begin, end)
    order[ranges(first, start[1:])] = repeated.ravel()
    longer = replace(
        panel.select_occasions(order), households=panel.households.gather(chosen), household_start=start
    )
    sample = Sample(
        longer,
        np.stack([start[:-1], first, start[1:]], axis=1),
        start[:-1] + known.sample.anchor[chosen] - begin,
    )
    return replace(known, sample=sample), panel.n_households / len(chosen)
