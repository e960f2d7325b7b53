SELECT placed AS day, count(*) AS orders, sum(total) AS revenue
FROM order_totals
GROUP BY placed
