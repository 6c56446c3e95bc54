with sold as (select day, count(*) as orders, sum(amount) as revenue from sales.orders group by day),
spent as (select day, sum(amount) as ad_spend from raw.spend group by day)

select day, orders, revenue, ad_spend
from sold
left join spent using (day)
