SELECT DISTINCT ON (g) id, x AS y, y + 1 FROM item WHERE s LIKE 'é%' ESCAPE '!' AND id NOT BETWEEN 1 AND 2 ORDER BY g, 2 DESC NULLS LAST LIMIT 5 OFFSET 1
SELECT g, grouping(g, s), count(*) FILTER (WHERE x > 1) FROM item GROUP BY GROUPING SETS ((g), ROLLUP (g, s), CUBE (s, id), ()) HAVING sum(x) > 0
SELECT * EXCLUDE (s) REPLACE (x * 2 AS x) RENAME (g AS h), #1 FROM item ORDER BY ALL
SELECT min(COLUMNS('i|g')), max(COLUMNS(*)) FROM item GROUP BY ALL
FROM item i, LATERAL (SELECT max(b) AS m FROM edge WHERE a < i.id) l SELECT i.*, l.m
SELECT id FROM item WHERE x > ALL (SELECT a FROM edge WHERE b <> g) OR (id, g) IN (FROM edge) OR NOT EXISTS (SELECT 1 FROM edge e WHERE e.a = ANY ([id, 2]))
SELECT (SELECT (SELECT sum(a + id) FROM edge WHERE b = f.a) FROM edge f ORDER BY b LIMIT 1), ARRAY(SELECT a FROM edge) FROM item
SELECT id, b FROM item ASOF LEFT JOIN edge ON g = a AND id >= b NATURAL JOIN (VALUES (1, 'x')) v(id, w) CROSS JOIN range(1, 5, 2) r(n)
SELECT * FROM (item RIGHT JOIN edge ON a = id) FULL JOIN (TABLE item) j USING (id, g)
SELECT id FROM item QUALIFY row_number() OVER (PARTITION BY g ORDER BY x) <= 2
SELECT nth_value(s, 2 IGNORE NULLS) OVER w, lead(x, 2, 0) OVER w, avg(x) OVER (w ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) FROM item WINDOW w AS (ORDER BY id)
SELECT count(*) OVER (ORDER BY ts RANGE BETWEEN INTERVAL 1 DAY PRECEDING AND CURRENT ROW), ts AT TIME ZONE 'Asia/Tokyo' FROM event
SELECT percentile_cont([0.1, 0.5]) WITHIN GROUP (ORDER BY x), string_agg(DISTINCT s, ',' ORDER BY s), arg_max(id, x, 2), corr(x, id) FROM item
PIVOT item ON g IN (0, 1 AS one) USING sum(x) AS t, count(*) GROUP BY s
FROM item PIVOT (sum(x) FOR g IN (0, 1))
UNPIVOT edge ON a, b INTO NAME n VALUE v
FROM edge UNPIVOT INCLUDE NULLS (v FOR n IN (a, b))
SELECT unnest(q), unnest([p, p], recursive := true), q.k, r['k'], p[1:2], s -> '$.a', s ->> 'a' FROM kinds, unnest(p) WITH ORDINALITY u(v, w)
(SELECT a, b FROM edge UNION ALL BY NAME SELECT id AS b FROM item) INTERSECT SELECT 1, 2 ORDER BY 1 FETCH FIRST 2 ROWS ONLY
WITH RECURSIVE c(n) AS MATERIALIZED (SELECT 1 UNION ALL SELECT n + 1 FROM c WHERE n < 5), d AS (FROM c, c e) FROM d
SELECT extract(year FROM k), substring(s FROM 1 FOR 2), trim(BOTH 'a' FROM s), position('a' IN s), CAST(i AS DECIMAL(9, 2)), INTERVAL (c) DAY, -c ** 2, c // 3 % 2 << 1, CASE c WHEN 1 THEN 2 ELSE 3 END FROM kinds
SELECT time_bucket(INTERVAL 5 MINUTE, m), date_trunc('week', n), strftime(k, '%Y-%j'), date_diff('day', k, m), l + o, round(i, -1), lpad('a', 5, 'b') FROM kinds
SELECT list_filter(p, lambda v: v > 0), {'a': [1]}::STRUCT(a DOUBLE[]), s.upper(), b IS NOT TRUE, s SIMILAR TO 'a.*', y: 1e3 FROM kinds
FROM generate_series(DATE '2024-01-01', DATE '2024-01-03', INTERVAL 1 DAY), stored(late)
INSERT INTO item (id, s) VALUES (50, 'a'), (1, DEFAULT) ON CONFLICT (id) DO UPDATE SET s = excluded.s || item.s WHERE g > 0
INSERT OR REPLACE INTO item BY NAME SELECT a AS id, 1 AS g FROM edge GROUP BY a
INSERT INTO edge DEFAULT VALUES
UPDATE item i SET x = b, (s, g) = ('t', 1) FROM edge e WHERE e.b = i.id + 2
WITH gone AS (SELECT 1 AS n) DELETE FROM item USING gone WHERE id = n
TRUNCATE edge
CREATE OR REPLACE TABLE made (a INT NOT NULL DEFAULT 1 + 1, b DECIMAL(5, 2)[], c MAP(TEXT, STRUCT(d DATE)), PRIMARY KEY (a)); INSERT INTO made (a) VALUES (3)
CREATE TABLE IF NOT EXISTS made (a, b) AS FROM edge
CREATE MATERIALIZED VIEW made WITH (refresh = '5s', on_error = 'quarantine') AS SELECT 1 / g FROM item; REFRESH MATERIALIZED VIEW made
CREATE OR REPLACE VIEW plain (id, g, x) AS SELECT id, g, x FROM item WHERE id > 1
CREATE REPLACEMENT MATERIALIZED VIEW other FOR late AS SELECT g, min(x) AS x FROM item GROUP BY g; ALTER MATERIALIZED VIEW late APPLY REPLACEMENT other
ALTER MATERIALIZED VIEW late SET (refresh = 'immediate')
ALTER TABLE edge ADD COLUMN c TEXT DEFAULT 'x'; ALTER TABLE edge RENAME COLUMN c TO d; ALTER TABLE edge DROP COLUMN d
ALTER TABLE event SET (retention = 'ts 1h'); ALTER TABLE kinds RENAME TO sorts
CREATE INDEX made ON edge (a, b); SELECT * FROM edge WHERE a = 1 AND b > 0; DROP INDEX made
DROP TABLE IF EXISTS edge, item CASCADE
DESCRIBE SELECT 1; SHOW TABLES; SHOW CREATE MATERIALIZED VIEW late; EXPLAIN ANALYZE FROM plain
