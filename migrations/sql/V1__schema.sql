-- A uuid named `id` is a hash of the row's identity, except on agents, searches, jobs and measurements.
-- Users' values are `json`, not `jsonb`, which would reorder names and turn the float 1e16 into an integer.

CREATE TYPE status AS ENUM
    ('ok', 'compile_error', 'launch_error', 'crashed', 'timeout', 'wrong_result', 'unsupported');
CREATE TYPE purpose AS ENUM ('search', 'final', 'control');
CREATE TYPE output_check AS ENUM ('verified', 'cross_checked', 'unchecked');
CREATE TYPE state AS ENUM ('running', 'done', 'failed', 'cancelled');

CREATE TABLE tokens (
    hash text PRIMARY KEY,
    name text NOT NULL UNIQUE,
    created_at timestamptz NOT NULL DEFAULT now()
);

-- What is measured

CREATE TABLE files (
    hash text PRIMARY KEY,
    content bytea NOT NULL
);

-- A workload as it was submitted.
CREATE TABLE definitions (
    id uuid PRIMARY KEY,
    body json NOT NULL
);

CREATE TABLE tracks (
    id uuid PRIMARY KEY,
    workload text NOT NULL,
    name text NOT NULL,
    -- The last one submitted. NULL while there is only pushed data.
    definition_id uuid REFERENCES definitions
);
CREATE INDEX ON tracks (workload);

-- A problem on a device class.
CREATE TABLE cells (
    id uuid PRIMARY KEY,
    track_id uuid NOT NULL REFERENCES tracks,
    problem json NOT NULL,
    device_class text NOT NULL
);
CREATE INDEX ON cells (track_id);

CREATE TABLE descriptors (
    id uuid PRIMARY KEY,
    params json NOT NULL
);

-- Where it is measured

CREATE TABLE devices (
    id uuid PRIMARY KEY,
    node text NOT NULL,
    local_id text NOT NULL,
    class text NOT NULL,
    -- Stack and traits by backend, as last registered. Empty for a device that only pushed data names.
    backends jsonb NOT NULL DEFAULT '{}'
);
CREATE INDEX ON devices (class);

CREATE TABLE agents (
    id uuid PRIMARY KEY,
    private boolean NOT NULL,
    device_ids uuid[] NOT NULL,
    seen_at timestamptz NOT NULL,
    online_until timestamptz NOT NULL
);

-- The work

CREATE TABLE runs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    submission_id uuid NOT NULL UNIQUE,
    track text NOT NULL,
    fresh boolean NOT NULL,
    -- The private agent that serves this run alone.
    agent_id uuid,
    started_at timestamptz NOT NULL DEFAULT now(),
    deadline timestamptz NOT NULL
);

-- The tuning of one cell on one stack. A run's state follows from its searches'.
CREATE TABLE searches (
    id uuid PRIMARY KEY,
    run_id bigint NOT NULL REFERENCES runs,
    position integer NOT NULL,
    cell_id uuid NOT NULL REFERENCES cells,
    definition_id uuid NOT NULL REFERENCES definitions,
    version text NOT NULL,
    stack text NOT NULL,
    target jsonb NOT NULL,
    -- How many devices could serve it when it was submitted.
    devices integer NOT NULL,
    -- The one device that may, for a probe.
    device_id uuid,
    budget integer NOT NULL,
    -- How many trials it will settle. NULL until it is first planned.
    planned bigint,
    -- The pick when the search began, and again when its final was ordered.
    incumbent json,
    stand_in json,
    -- It found that no majority agrees on the outputs, which voids the finals before it.
    divided boolean NOT NULL DEFAULT false,
    -- Jobs lost in a row with nothing measured.
    setbacks integer NOT NULL DEFAULT 0,
    -- After its final it waits for the workload's other searches, and then tries their picks.
    stage text NOT NULL DEFAULT 'tuning' CHECK (stage IN ('tuning', 'waiting', 'released', 'shortlist')),
    -- Something has happened that may call for new jobs.
    due boolean NOT NULL DEFAULT true,
    state state NOT NULL DEFAULT 'running',
    message text,
    ended_at timestamptz
);
CREATE INDEX ON searches (run_id, position);
CREATE INDEX ON searches (cell_id);
CREATE INDEX ON searches (run_id, position) WHERE state = 'running';

-- A search's own trials, each with the first measurement that answered it.
CREATE TABLE trials (
    search_id uuid NOT NULL REFERENCES searches,
    descriptor_id uuid NOT NULL,
    -- The descriptor's position in each parameter's list.
    point integer[] NOT NULL,
    reused boolean NOT NULL,
    -- Another cell's pick, tried here beyond the budget.
    shortlisted boolean NOT NULL,
    -- Jobs that were lost while this was their next trial.
    attempts integer NOT NULL DEFAULT 0,
    measurement_id uuid,
    status status,
    total_ns bigint,
    PRIMARY KEY (search_id, descriptor_id)
);

-- A job is leased once. What a lost job leaves undone goes into a new one.
CREATE TABLE jobs (
    id uuid PRIMARY KEY,
    search_id uuid NOT NULL REFERENCES searches,
    kind text NOT NULL CHECK (kind IN ('measure', 'vote', 'final')),
    body json NOT NULL,
    state text NOT NULL DEFAULT 'queued' CHECK (state IN ('queued', 'leased', 'done', 'lost')),
    agent_id uuid,
    device_id uuid,
    queued_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz,
    ended_at timestamptz
);
CREATE INDEX ON jobs (search_id, kind);
CREATE INDEX ON jobs (search_id) WHERE state IN ('queued', 'leased');
CREATE INDEX ON jobs (agent_id) WHERE state = 'leased';

-- The truth

-- A stretch of a series under one version and stack.
-- Neither this table nor `measurements` has foreign keys: one transaction writes both, and ingest must be fast.
CREATE TABLE segments (
    id uuid PRIMARY KEY,
    cell_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    device_id uuid NOT NULL,
    version text NOT NULL,
    stack text NOT NULL,
    pushed boolean NOT NULL
);
CREATE INDEX ON segments (cell_id, descriptor_id);

CREATE TABLE measurements (
    id uuid PRIMARY KEY,
    segment_id uuid NOT NULL,
    measured_at timestamptz NOT NULL,
    received_at timestamptz NOT NULL,
    status status NOT NULL,
    message text,
    labels jsonb,
    conditions jsonb,
    -- Medians over the samples.
    total_ns bigint,
    kernel_ns bigint[],
    min_ns bigint,
    kernel_min_ns bigint[],
    -- The median absolute deviation, scaled to match a standard deviation.
    spread_ns bigint,
    kernel_spread_ns bigint[],
    launches json,
    metrics jsonb,
    -- Half the width of the 95% interval of total_ns, as a share of it.
    uncertainty real,
    sample_total_ns bigint[],
    -- Sample after sample; NULL where the total is the one kernel.
    sample_kernel_ns bigint[],
    sample_metrics json,
    -- From here on, NULL in pushed data.
    run_id bigint,
    job_id uuid,
    purpose purpose,
    output_check output_check,
    terms uuid
);
CREATE INDEX ON measurements (segment_id, measured_at);
CREATE INDEX ON measurements (job_id) WHERE purpose <> 'search';
CREATE INDEX ON measurements (run_id) WHERE run_id IS NOT NULL AND status <> 'ok';

-- What is derived from it

-- Ingest only appends here. Deriving a track removes its rows.
CREATE TABLE outdated (
    track_id uuid NOT NULL,
    cell_id uuid NOT NULL,
    segment_ids uuid[] NOT NULL DEFAULT '{}',
    added bigint NOT NULL DEFAULT 0
);
CREATE INDEX ON outdated (track_id);

CREATE TABLE tallies (
    track_id uuid PRIMARY KEY,
    measurements bigint NOT NULL
);

-- A segment's recent measurements, boiled down.
CREATE TABLE summaries (
    segment_id uuid PRIMARY KEY,
    measured_at timestamptz NOT NULL,
    status status NOT NULL,
    total_ns bigint,
    kernel_ns bigint[]
);

CREATE TABLE picks (
    cell_id uuid NOT NULL,
    stack text NOT NULL,
    body json NOT NULL,
    -- Every good descriptor on the pick's version, fastest first: 16 bytes of id and 8 of time for each.
    standings bytea NOT NULL,
    -- For pushed data: what the cell says about its devices' speeds, and whether it needs other cells' word.
    speeds json,
    unlinked boolean NOT NULL,
    PRIMARY KEY (cell_id, stack)
);
-- Hashes do not compress.
ALTER TABLE picks ALTER standings SET STORAGE EXTERNAL;

CREATE TABLE pick_changes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    track_id uuid NOT NULL,
    body json NOT NULL
);
CREATE INDEX ON pick_changes (track_id, id);

-- For psql and dashboards, and behind `benchfleet table`.
CREATE VIEW performance AS
SELECT m.id, t.workload, t.name AS track, m.run_id AS run, m.purpose, m.measured_at,
    v.node, v.local_id AS device, c.device_class, s.version, s.stack, c.problem, d.params, m.launches,
    m.status, coalesce(cardinality(m.sample_total_ns), 0) AS samples,
    m.total_ns, m.min_ns, m.spread_ns, m.uncertainty, m.kernel_ns, m.kernel_min_ns, m.kernel_spread_ns,
    (m.metrics -> 'gflops')::float8 AS gflops, (m.metrics -> 'gb_per_s')::float8 AS gb_per_s, m.metrics,
    m.labels, m.conditions, m.message
FROM measurements m
JOIN segments s ON s.id = m.segment_id
JOIN cells c ON c.id = s.cell_id
JOIN tracks t ON t.id = c.track_id
JOIN descriptors d ON d.id = s.descriptor_id
JOIN devices v ON v.id = s.device_id;
