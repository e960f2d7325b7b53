CREATE MATERIALIZED VIEW revenue_trend WITH (refresh = 'manual') AS
SELECT day, revenue,
    sum(revenue) OVER (ORDER BY day RANGE INTERVAL 6 DAY PRECEDING) AS last_week
FROM daily_revenue
ORDER BY day;
