"""Plans made with a model of demand: prices, calendars, range, new items, coupons and rivals."""
