-- The state now holds rented machines and their spending, and actions can be orders to a cloud.
-- No table changes. The version does, so that an older polder refuses the journal rather than
-- forget those machines.
SELECT 1 WHERE false;
