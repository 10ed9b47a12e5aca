-- The farm's history. Each cycle is added to one row of each length.
CREATE TABLE history (
    length_s INTEGER NOT NULL,
    start INTEGER NOT NULL,
    json TEXT NOT NULL,
    PRIMARY KEY (length_s, start)
) STRICT;
