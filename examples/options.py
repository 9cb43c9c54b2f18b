"""Black-Scholes prices in one fused kernel, with a classic bug: options that expire today.

With no time left the spread is 0, and the formula divides by it. Infinity then flows through the
normal distribution and comes out as 0 or 1, so those prices look right, and only the option that
is exactly at the money turns into NaN. The report names the division behind both.
"""

import numpy as np

import safearray as sa


def normal_cdf(d, xp):
    """Formula 26.2.17 of Abramowitz and Stegun's handbook."""
    k = 1 / (1 + 0.2316419 * xp.abs(d))
    series = 1.330274429
    for coefficient in (-1.821255978, 1.781477937, -0.356563782, 0.31938153):
        series = coefficient + k * series
    tail = 0.3989422804 * xp.exp(-0.5 * d * d) * (k * series)
    return xp.where(d > 0, 1 - tail, tail)


def call_price(spot, strike, years, rate, volatility, xp=np):
    spread = volatility * xp.sqrt(years)
    d = (xp.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    return spot * normal_cdf(d, xp) - strike * xp.exp(-rate * years) * normal_cdf(d - spread, xp)


def guarded_call_price(spot, strike, years, rate, volatility):
    """Under `fuse`, the branch that `where` does not select records nothing."""
    payoff = np.maximum(spot - strike, 0)
    return np.where(years > 0, call_price(spot, strike, years, rate, volatility), payoff)


def main(device):
    strikes = sa.arange(90, 111, 5, dtype="float32", device=device)
    years = sa.asarray([[1], [0.25], [0]], dtype="float32", device=device)
    reports = []
    for function in (call_price, guarded_call_price):
        prices = sa.fuse(function)(100, strikes, years, rate=0.02, volatility=0.3)
        reports.append(prices.errors)
        print(f"{function.__name__} on {prices.device}:\n{prices.round(2)}\n{prices.errors}\n")
    return reports


if __name__ == "__main__":
    from hardware import best_device

    main(best_device())
