select
    orders.id,
    orders.customer_id,
    orders.placed_at::date as day,
    products.name as product,
    products.category,
    orders.quantity,
    (orders.quantity * products.price_cents * 0.01)::decimal(12, 2) as amount
from raw.orders
join raw.products on products.id = orders.product_id
where orders.status <> 'returned'
