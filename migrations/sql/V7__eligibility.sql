-- Eligibility

-- An index over agents' measurements, which ingest maintains: the latest of each kind in each segment.
CREATE TABLE latest_results (
    segment_id uuid NOT NULL,
    terms uuid NOT NULL,
    purpose purpose NOT NULL,
    status status NOT NULL,
    measurement_id uuid NOT NULL,
    run_id bigint NOT NULL,
    -- A workload whose verification settings hash to `terms`. NULL if the job is not in this database.
    definition_id uuid,
    received_at timestamptz NOT NULL,
    measured_at timestamptz NOT NULL,
    output_check output_check NOT NULL,
    total_ns bigint,
    kernel_ns bigint[],
    cut_short boolean NOT NULL,
    PRIMARY KEY (segment_id, terms, purpose, status)
);
INSERT INTO latest_results
SELECT DISTINCT ON (segment_id, terms, purpose, status) segment_id, terms, purpose, status, m.id, m.run_id,
    s.definition_id, received_at, measured_at, output_check, total_ns, kernel_ns, cut_short
FROM measurements m
LEFT JOIN jobs j ON j.id = job_id
LEFT JOIN searches s ON s.id = j.search_id
WHERE m.run_id IS NOT NULL AND purpose::text <> 'overhead'
ORDER BY segment_id, terms, purpose, status, received_at DESC, m.id DESC;

-- The descriptors that are wrong or crash in a cell. They are served for no unmeasured size.
CREATE TABLE defects (
    cell_id uuid NOT NULL,
    version text NOT NULL,
    descriptor_id uuid NOT NULL,
    PRIMARY KEY (cell_id, descriptor_id, version)
);

-- The pick when a final was queued. Earlier finals get their search's, which was their winner.
ALTER TABLE jobs
    ADD incumbent json,
    DROP CONSTRAINT jobs_kind_check,
    ADD CHECK (kind IN ('inspect', 'measure', 'vote', 'final', 'check'));
UPDATE jobs j SET incumbent = s.incumbent FROM searches s WHERE s.id = search_id AND kind = 'final';

-- Confirmations

ALTER TYPE purpose ADD VALUE 'confirmation';
ALTER TYPE finding_kind ADD VALUE 'faulty_device';
ALTER TYPE finding_kind ADD VALUE 'wrong_pick';
CREATE INDEX ON findings (cell_id) WHERE resolved_at IS NULL;
CREATE INDEX ON measurements (job_id) WHERE job_id IS NOT NULL AND status <> 'ok';

-- A confirmation is a check that repeats the measurement `failure_id` of the search `parent_id`, which waits for it.
ALTER TABLE searches
    ADD parent_id uuid,
    ADD failure_id uuid,
    ADD awaits_confirmation boolean NOT NULL DEFAULT false,
    -- The device of each job whose inputs or reference failed.
    ADD workload_errors uuid[] NOT NULL DEFAULT '{}';
CREATE INDEX ON searches (parent_id) WHERE parent_id IS NOT NULL;
CREATE INDEX ON searches (id) WHERE awaits_confirmation AND state = 'running';

-- A failure that a second device did not repeat. Its search tries again. A device's fault counts nowhere else either.
CREATE TABLE overruled_failures (
    measurement_id uuid PRIMARY KEY,
    is_device_fault boolean NOT NULL
);

-- Until now, a nightly failure was charged to its device without a confirmation.
INSERT INTO overruled_failures
SELECT measurement_id, true FROM latest_results WHERE purpose::text = 'nightly' AND status <> 'ok';

-- It fails what its peers pass. Unlike other holds, this also excludes it from local runs.
ALTER TABLE devices ADD is_faulty boolean NOT NULL DEFAULT false;

-- Pushed data

-- Summaries are now of pushed segments only.
DELETE FROM summaries;
ALTER TABLE summaries
    DROP terms,
    ADD time_count integer NOT NULL,
    -- The standard deviation of the logarithms of its times.
    ADD noise float8,
    ADD is_future_dated boolean NOT NULL;

-- The cells whose problem has a whole float. A pushed `4096` continues the series of a stored `4096.0`.
CREATE INDEX ON cells (track_id) WHERE problem::text ~ '\.0[,}]';

-- Every pick is derived again. A standing now has 33 bytes: id, time, verification level and date.
UPDATE picks SET standings = '';
INSERT INTO outdated (track_id, cell_id, segment_ids)
SELECT track_id, c.id, array(SELECT id FROM segments WHERE cell_id = c.id AND pushed) FROM cells c;

-- An agent of an earlier protocol must register again, and is then refused.
DELETE FROM agents;
