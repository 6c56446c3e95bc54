select product, category, sum(quantity) as sold, sum(amount) as revenue
from sales.orders
group by product, category
