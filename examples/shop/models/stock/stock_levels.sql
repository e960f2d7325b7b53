WITH received AS (SELECT product_id, sum(quantity) AS received FROM deliveries GROUP BY ALL)
SELECT id AS product_id, name AS product, coalesce(received, 0) - coalesce(sold, 0) AS in_stock
FROM products
LEFT JOIN received ON received.product_id = id
LEFT JOIN product_sales ON product_sales.product_id = id
