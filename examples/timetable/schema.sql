SET ROLE app;

CREATE TABLE departures AS
SELECT station, time '06:00' + (train * 47 + station % 40) * interval '1 minute' AS leaves,
       1 + (station + train) % 8 AS platform, 'Station ' || 1 + station * train % 3000 AS destination
FROM generate_series(1, 3000) station, generate_series(1, 12) train;
CREATE INDEX ON departures (station);
ANALYZE departures;

-- The sleep stands for a large table on a slow disk, so that the pool runs out before this machine's cores do.
CREATE FUNCTION board(wanted int) RETURNS TABLE (leaves time, platform int, destination text) LANGUAGE sql AS $$
    SELECT pg_sleep(0.02 - 0.025 * ln(1 - random()));
    SELECT leaves, platform, destination FROM departures WHERE station = wanted ORDER BY leaves;
$$;
