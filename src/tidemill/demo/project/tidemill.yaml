# A sample shop. Edit this file while the demo runs: a change applies when you save it.
workspace:
  name: shop

connections:
  shop_db: {kind: sqlite, path: shop.db}  # new orders arrive every few seconds
  drop: {kind: files, path: drop}
  outbox: {kind: files, path: reports}

models:  # their SQL is under models/
  sales.orders: {kind: mapping}
  sales.daily:
    cache: {partition: day, lookback: 3d, full_every: 7d}
    checks: {not_null: [day], unique: [day]}
  sales.products: {cache: {}}
  sales.customers: {cache: {}}

jobs:
  orders:
    title: Orders
    cron: "* * * * *"
    sync:
      from: shop_db
      tables:
        orders: {mode: merge, key: [id], cursor: updated_at}
        customers: {exclude: [card_number]}
        products:

  ad_spend:
    title: Ad spend
    cron: "*/3 * * * *"
    sync:
      from: drop
      tables:
        spend: {path: "spend-*.csv"}

  # This one fails: a line of drop/stock.csv has a comma too many. Mend the file, then retry the run.
  stock:
    title: Stock levels
    cron: "*/5 * * * *"
    sync:
      from: drop
      tables:
        stock: {path: stock.csv}

  marts:
    title: Sales marts
    after: [orders, ad_spend]
    cache: [sales.*]

  customer_search:
    title: Customer search
    after: [marts]
    index:
      query: select * from sales.customers
      key: id
      text: {name: 2, city: 1, favourite: 1}
      filters: [city]

  revenue:
    title: Daily revenue
    after: [marts]
    due: 1m
    deliver:
      message: Revenue and ad spend by day, and what sells best.
      queries:
        Days: select * from sales.daily order by day desc
        Products: select * from sales.products order by revenue desc
      chart: {kind: bar, x: day, y: [revenue]}
      to:
        - {via: outbox, path: "revenue-{date}.xlsx"}

  # It waits for the stock levels, rather than send a list made of stale data.
  reorder:
    title: Reorder list
    cron: "*/10 * * * *"
    due: 2m
    deliver:
      query: select product, on_hand from raw.stock where on_hand < 20 order by on_hand
      to:
        - {via: outbox, path: "reorder-{date}.csv"}
