-- A table that is loaded, and then changed a little between checkpoints. psql's variable n is its number of rows.
DROP TABLE IF EXISTS stock;
SELECT setseed(0.25);
CREATE TABLE stock (id int PRIMARY KEY, kind int, count int, code text, note text);
CREATE INDEX ON stock (kind);
CREATE INDEX ON stock (code);
\setenv ROWS :n
\copy stock (id) FROM PROGRAM 'seq $((ROWS / 4))'
INSERT INTO stock SELECT i, i % 7, 0, md5(i::text), 'the note on row ' || i || repeat('!', i % 30) FROM generate_series(:n / 4 + 1, :n) i;

CREATE OR REPLACE PROCEDURE work(n int, changes int) LANGUAGE plpgsql AS $$
DECLARE one int;
BEGIN
  FOR i IN 1..changes LOOP
    one := 1 + floor(random() * n);
    CASE i % 10
      WHEN 0 THEN DELETE FROM stock WHERE id = one;
      WHEN 1 THEN INSERT INTO stock VALUES (one, one % 7, 0, left(md5(i::text), 8)) ON CONFLICT DO NOTHING;
      WHEN 2 THEN UPDATE stock SET kind = i % 7 WHERE id = one;
      WHEN 3 THEN UPDATE stock SET note = note || ', seen' WHERE id = one;
      WHEN 4 THEN PERFORM FROM stock WHERE id = one FOR SHARE;
      ELSE UPDATE stock SET count = count + 1 WHERE id = one;
    END CASE;
    COMMIT;
  END LOOP;
END $$;

SELECT statement FROM generate_series(1, 3) day,
  unnest(ARRAY['CHECKPOINT', format('CALL work(%s, %s)', :n, :n / 100), 'CHECKPOINT', format('CALL work(%s, %s)', :n, :n / 10), 'CHECKPOINT', 'VACUUM stock'])
  WITH ORDINALITY step(statement, place) ORDER BY day, place \gexec
