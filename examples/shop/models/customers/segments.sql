CREATE MATERIALIZED VIEW segments AS
SELECT tier, account, count(*) AS customers, sum(spent) AS revenue
FROM loyalty_tiers
GROUP BY ALL
ORDER BY revenue DESC;

-- SQL can call the project's Python functions.
CREATE MATERIALIZED VIEW business_leads AS
SELECT email, country FROM customers
WHERE account_type(email) = 'business' AND id NOT IN (SELECT customer_id FROM live_orders);
