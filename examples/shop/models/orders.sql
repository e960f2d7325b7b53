-- A plain view stores nothing: it is a name for a query.
CREATE VIEW live_orders AS
SELECT id AS order_id, customer_id, placed FROM orders WHERE status <> 'cancelled';

CREATE MATERIALIZED VIEW order_lines AS
SELECT order_id, customer_id, placed, product_id, name AS product, category, quantity,
    quantity * price AS revenue, quantity * (price - cost) AS margin
FROM live_orders
JOIN order_items USING (order_id)
JOIN products ON products.id = product_id;

CREATE MATERIALIZED VIEW order_totals AS
SELECT order_id, customer_id, placed, sum(revenue) AS total FROM order_lines GROUP BY ALL;
