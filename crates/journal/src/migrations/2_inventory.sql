-- What the batch adapter remembers of each machine, to match jobs against it while it sleeps.
CREATE TABLE inventory (
    machine TEXT NOT NULL,
    personality TEXT NOT NULL,
    record TEXT NOT NULL,
    UNIQUE (machine, personality)
) STRICT;
