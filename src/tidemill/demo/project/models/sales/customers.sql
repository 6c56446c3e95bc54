select customers.id, name, city, mode() within group (order by product) as favourite, coalesce(sum(amount), 0) as spent
from raw.customers
left join sales.orders on orders.customer_id = customers.id
group by customers.id, name, city
