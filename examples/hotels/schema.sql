SET ROLE app;

CREATE TABLE hotels AS
SELECT id, 'Hotel ' || id AS name, repeat('Quiet rooms near the old town. ', 20) AS about FROM generate_series(1, 2000) id;
CREATE TABLE rooms AS
SELECT id AS hotel, beds, 40 + id % 90 + 25 * beds AS price, (id + beds) % 7 AS free FROM hotels, generate_series(1, 3) beds;
CREATE TABLE reviews AS
SELECT id AS hotel, 1 + id * n % 5 AS stars, repeat('We would stay again. ', 3 + n) AS words FROM hotels, generate_series(1, 10) n;
CREATE INDEX ON hotels (id);
CREATE INDEX ON rooms (hotel);
CREATE INDEX ON reviews (hotel);
ANALYZE hotels, rooms, reviews;

-- The sleeps stand for large tables on a slow disk, so that the example needs little CPU.
CREATE FUNCTION details_of(wanted int) RETURNS SETOF hotels LANGUAGE sql AS $$
    SELECT pg_sleep(0.015 + 0.01 * random());
    SELECT * FROM hotels WHERE id = wanted;
$$;
CREATE FUNCTION rooms_of(wanted int) RETURNS SETOF rooms LANGUAGE sql AS $$
    SELECT pg_sleep(0.006 + 0.008 * random());
    SELECT * FROM rooms WHERE hotel = wanted;
$$;
CREATE FUNCTION reviews_of(wanted int) RETURNS SETOF reviews LANGUAGE sql AS $$
    SELECT pg_sleep(0.04 - 0.035 * ln(1 - random()));
    SELECT * FROM reviews WHERE hotel = wanted;
$$;
