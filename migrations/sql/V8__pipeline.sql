ALTER TABLE searches
    -- The number of times that it has been planned.
    ADD step integer NOT NULL DEFAULT 0,
    -- The trials of the jobs that `time_spent` covers.
    ADD charged_trials integer NOT NULL DEFAULT 0;

-- The step of its search that last queued the trial. A coordinator reads only the steps that it has not cached.
ALTER TABLE trials ADD step integer NOT NULL DEFAULT 0;
-- The predicate hides the index from lookups by descriptor, for which the planner would choose it in a new table.
CREATE INDEX ON trials (search_id, step) WHERE step >= 0;

-- The time that a compiler pool took for the trial, if one compiled it.
ALTER TABLE trials ADD compile_ns bigint;

UPDATE searches s SET charged_trials = (SELECT count(*) FROM trials WHERE search_id = s.id AND NOT reused)
WHERE state = 'running';
