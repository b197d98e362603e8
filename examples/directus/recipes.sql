SET ROLE app;

CREATE TABLE recipes (
    id serial PRIMARY KEY,
    title text NOT NULL,
    minutes integer NOT NULL,
    facts json NOT NULL,
    method text NOT NULL
);

-- The last recipe is 300 kB long, which makes it slow to read over a narrow link.
INSERT INTO recipes (title, minutes, facts, method)
SELECT
    'Soup no. ' || n,
    120 + n,
    json_build_object('calories', (300 + n)::text, 'serves', 4, 'vegan', n % 2 = 0, 'source', NULL),
    repeat('Stir, and then simmer a while. ', CASE n WHEN 100 THEN 10000 ELSE 3 END)
FROM generate_series(1, 100) AS n;
