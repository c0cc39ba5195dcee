SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE TYPE public.finding_kind AS ENUM (
    'regression',
    'improvement',
    'slow_device'
);
CREATE TYPE public.hold AS ENUM (
    'drained',
    'quarantined'
);
CREATE TYPE public.output_check AS ENUM (
    'verified',
    'cross_checked',
    'unchecked'
);
CREATE TYPE public.purpose AS ENUM (
    'search',
    'final',
    'control',
    'nightly',
    'overhead'
);
CREATE TYPE public.state AS ENUM (
    'running',
    'done',
    'failed',
    'cancelled'
);
CREATE TYPE public.status AS ENUM (
    'ok',
    'compile_error',
    'launch_error',
    'crashed',
    'timeout',
    'wrong_result',
    'unsupported'
);
CREATE TYPE public.token_role AS ENUM (
    'read',
    'push',
    'agent',
    'submit',
    'admin'
);
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.agents (
    id uuid NOT NULL,
    private boolean NOT NULL,
    device_ids uuid[] NOT NULL,
    seen_at timestamp with time zone NOT NULL,
    online_until timestamp with time zone NOT NULL,
    paused text,
    spool_bytes bigint DEFAULT 0 NOT NULL,
    protocol integer DEFAULT 1 NOT NULL,
    commands boolean DEFAULT false NOT NULL,
    taken uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    labels jsonb DEFAULT '{}'::jsonb NOT NULL
);
CREATE TABLE public.devices (
    id uuid NOT NULL,
    node text NOT NULL,
    local_id text NOT NULL,
    class text NOT NULL,
    backends jsonb DEFAULT '{}'::jsonb NOT NULL,
    hold public.hold,
    hold_reason text,
    held_at timestamp with time zone,
    troubles uuid[] DEFAULT '{}'::uuid[] NOT NULL
);
CREATE FUNCTION public.meets(a public.agents, d public.devices, demand jsonb) RETURNS boolean
    LANGUAGE sql STABLE
    AS $$
    SELECT demand IS NULL OR (
        a.protocol >= 3
        AND (a.commands OR NOT (demand -> 'commands')::boolean)
        AND a.labels || jsonb_build_object('node', d.node, 'class', d.class) @> (demand -> 'selector')
        AND ((demand -> 'width')::integer <= 1 OR (demand -> 'width')::integer <= (
            SELECT count(*) FROM devices
            WHERE id = ANY(a.device_ids) AND class = d.class AND backends = d.backends AND (a.private OR hold IS NULL))))
$$;
CREATE FUNCTION public.queue_of(class text, target jsonb, device uuid, agent uuid) RETURNS uuid
    LANGUAGE sql STABLE
    AS $$
    SELECT left(encode(sha256(convert_to(jsonb_build_array(class, target, device, agent)::text, 'UTF8')), 'hex'), 32)::uuid
$$;
CREATE FUNCTION public.queues_of(a public.agents, d public.devices) RETURNS SETOF uuid
    LANGUAGE sql STABLE
    AS $$
    SELECT queue_of(d.class, value || coalesce(demand, '{}'), pinned, CASE WHEN a.private THEN a.id END)
    FROM jsonb_each(d.backends), unnest(ARRAY[NULL, d.id]) pinned,
        (SELECT demand FROM demands UNION ALL SELECT NULL) asked
    WHERE meets(a, d, demand) ORDER BY pinned NULLS FIRST
$$;
CREATE TABLE public.cells (
    id uuid NOT NULL,
    track_id uuid NOT NULL,
    problem json NOT NULL,
    device_class text NOT NULL
)
WITH (autovacuum_analyze_threshold='0');
CREATE TABLE public.definitions (
    id uuid NOT NULL,
    body json NOT NULL
);
CREATE TABLE public.demands (
    demand jsonb NOT NULL,
    used_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.descriptors (
    id uuid NOT NULL,
    params json NOT NULL
);
CREATE TABLE public.device_gaps (
    track_id uuid NOT NULL,
    device_id uuid NOT NULL,
    gap_pct double precision NOT NULL
);
CREATE TABLE public.downfalls (
    job_id uuid NOT NULL,
    cell_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    params json NOT NULL
);
CREATE TABLE public.files (
    hash text NOT NULL,
    content bytea NOT NULL
);
CREATE TABLE public.findings (
    id bigint NOT NULL,
    watch_id uuid NOT NULL,
    track_id uuid NOT NULL,
    cell_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    kind public.finding_kind NOT NULL,
    device_id uuid NOT NULL,
    since timestamp with time zone NOT NULL,
    detected_at timestamp with time zone NOT NULL,
    change_pct double precision NOT NULL,
    cause json NOT NULL,
    resolved_at timestamp with time zone,
    withdrawn boolean DEFAULT false NOT NULL,
    acknowledged_at timestamp with time zone,
    note text
);
ALTER TABLE public.findings ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.findings_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.jobs (
    id uuid NOT NULL,
    search_id uuid NOT NULL,
    kind text NOT NULL,
    body json NOT NULL,
    state text DEFAULT 'queued'::text NOT NULL,
    agent_id uuid,
    device_id uuid,
    queued_at timestamp with time zone DEFAULT now() NOT NULL,
    expires_at timestamp with time zone,
    ended_at timestamp with time zone,
    leased_at timestamp with time zone,
    run_id bigint NOT NULL,
    "position" integer NOT NULL,
    queue uuid NOT NULL,
    companions uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    CONSTRAINT jobs_kind_check CHECK ((kind = ANY (ARRAY['measure'::text, 'vote'::text, 'final'::text, 'check'::text]))),
    CONSTRAINT jobs_state_check CHECK ((state = ANY (ARRAY['queued'::text, 'leased'::text, 'done'::text, 'lost'::text])))
);
CREATE TABLE public.measurements (
    id uuid NOT NULL,
    segment_id uuid NOT NULL,
    measured_at timestamp with time zone NOT NULL,
    received_at timestamp with time zone NOT NULL,
    status public.status NOT NULL,
    message text,
    labels jsonb,
    conditions jsonb,
    total_ns bigint,
    kernel_ns bigint[],
    min_ns bigint,
    kernel_min_ns bigint[],
    spread_ns bigint,
    kernel_spread_ns bigint[],
    launches json,
    metrics jsonb,
    uncertainty real,
    sample_total_ns bigint[],
    sample_kernel_ns bigint[],
    sample_metrics json,
    run_id bigint,
    job_id uuid,
    purpose public.purpose,
    output_check public.output_check,
    terms uuid,
    cut_short boolean DEFAULT false NOT NULL,
    thinned_samples integer,
    statistics jsonb
);
CREATE TABLE public.outdated (
    track_id uuid NOT NULL,
    cell_id uuid NOT NULL,
    segment_ids uuid[] DEFAULT '{}'::uuid[] NOT NULL,
    added bigint DEFAULT 0 NOT NULL,
    earliest timestamp with time zone DEFAULT '1970-01-01 00:00:00+00'::timestamp with time zone NOT NULL
);
CREATE TABLE public.overheads (
    measurement_id uuid NOT NULL,
    track_id uuid NOT NULL,
    run_id bigint NOT NULL,
    metrics jsonb NOT NULL
);
CREATE TABLE public.segments (
    id uuid NOT NULL,
    cell_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    device_id uuid NOT NULL,
    version text NOT NULL,
    stack text NOT NULL,
    pushed boolean NOT NULL,
    variant text DEFAULT ''::text NOT NULL
);
CREATE TABLE public.tracks (
    id uuid NOT NULL,
    workload text NOT NULL,
    name text NOT NULL,
    definition_id uuid
)
WITH (autovacuum_analyze_threshold='0');
CREATE VIEW public.performance AS
 SELECT m.id,
    t.workload,
    t.name AS track,
    m.run_id AS run,
    m.purpose,
    m.measured_at,
    v.node,
    v.local_id AS device,
    c.device_class,
    s.version,
    s.stack,
    c.problem,
    d.params,
    m.launches,
    m.status,
    COALESCE(cardinality(m.sample_total_ns), m.thinned_samples, 0) AS samples,
    m.total_ns,
    m.min_ns,
    m.spread_ns,
    m.uncertainty,
    m.kernel_ns,
    m.kernel_min_ns,
    m.kernel_spread_ns,
    ((m.metrics -> 'gflops'::text))::double precision AS gflops,
    ((m.metrics -> 'gb_per_s'::text))::double precision AS gb_per_s,
    m.metrics,
    m.labels,
    m.conditions,
    m.message,
    m.cut_short,
    NULLIF(s.variant, ''::text) AS variant
   FROM (((((public.measurements m
     JOIN public.segments s ON ((s.id = m.segment_id)))
     JOIN public.cells c ON ((c.id = s.cell_id)))
     JOIN public.tracks t ON ((t.id = c.track_id)))
     JOIN public.descriptors d ON ((d.id = s.descriptor_id)))
     JOIN public.devices v ON ((v.id = s.device_id)));
CREATE VIEW public.overhead AS
 SELECT performance.id,
    performance.workload,
    performance.track,
    performance.run,
    performance.measured_at,
    performance.node,
    performance.device,
    performance.device_class,
    performance.version,
    performance.problem,
    performance.params,
    performance.variant,
    (performance.labels ->> 'variant.revision'::text) AS revision,
    (performance.labels ->> 'variant.mode'::text) AS mode,
    performance.labels,
    figures.metric,
    figures.unit,
    figures.count,
    figures.mean,
    figures.std_dev,
    figures.baseline_mean,
    figures.baseline_std_dev,
    figures.overhead_pct,
    figures.interval_pct[1] AS low_pct,
    figures.interval_pct[2] AS high_pct,
    figures.significant,
    figures.cost_per_event
   FROM (public.overheads o
     JOIN public.performance ON ((performance.id = o.measurement_id))),
    LATERAL jsonb_to_recordset(o.metrics) figures(metric text, unit text, count integer, mean double precision, std_dev double precision, baseline_mean double precision, baseline_std_dev double precision, overhead_pct double precision, interval_pct double precision[], significant boolean, cost_per_event jsonb);
CREATE TABLE public.pick_changes (
    id bigint NOT NULL,
    track_id uuid NOT NULL,
    body json NOT NULL
);
ALTER TABLE public.pick_changes ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.pick_changes_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.picks (
    cell_id uuid NOT NULL,
    stack text NOT NULL,
    body json NOT NULL,
    standings bytea NOT NULL,
    speeds json,
    unlinked boolean NOT NULL
);
ALTER TABLE ONLY public.picks ALTER COLUMN standings SET STORAGE EXTERNAL;
CREATE TABLE public.refinery_schema_history (
    version integer NOT NULL,
    name character varying(255),
    applied_on character varying(255),
    checksum character varying(255)
);
CREATE TABLE public.runs (
    id bigint NOT NULL,
    submission_id uuid NOT NULL,
    track text NOT NULL,
    fresh boolean NOT NULL,
    agent_id uuid,
    started_at timestamp with time zone DEFAULT now() NOT NULL,
    deadline timestamp with time zone NOT NULL,
    priority integer DEFAULT 0 NOT NULL,
    schedule text,
    labels jsonb DEFAULT '{}'::jsonb NOT NULL,
    remarks text[] DEFAULT '{}'::text[] NOT NULL,
    absent json,
    unreviewed boolean DEFAULT false NOT NULL,
    announce_at timestamp with time zone,
    announcements integer DEFAULT 0 NOT NULL
);
ALTER TABLE public.runs ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME public.runs_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);
CREATE TABLE public.schedules (
    name text NOT NULL,
    timetable json NOT NULL,
    paused boolean NOT NULL,
    next_at timestamp with time zone NOT NULL,
    last_run bigint,
    remark text
);
CREATE TABLE public.searches (
    id uuid NOT NULL,
    run_id bigint NOT NULL,
    "position" integer NOT NULL,
    cell_id uuid NOT NULL,
    definition_id uuid NOT NULL,
    version text NOT NULL,
    stack text NOT NULL,
    target jsonb NOT NULL,
    devices integer NOT NULL,
    device_id uuid,
    budget integer NOT NULL,
    planned bigint,
    incumbent json,
    stand_in json,
    divided boolean DEFAULT false NOT NULL,
    setbacks integer DEFAULT 0 NOT NULL,
    stage text DEFAULT 'tuning'::text NOT NULL,
    due boolean DEFAULT true NOT NULL,
    state public.state DEFAULT 'running'::public.state NOT NULL,
    message text,
    ended_at timestamp with time zone,
    time_budget double precision,
    time_spent double precision DEFAULT 0 NOT NULL,
    queue uuid NOT NULL,
    demand jsonb,
    recheck boolean DEFAULT false NOT NULL,
    CONSTRAINT searches_stage_check CHECK ((stage = ANY (ARRAY['tuning'::text, 'waiting'::text, 'released'::text, 'shortlist'::text, 'checking'::text])))
);
CREATE TABLE public.sessions (
    hash text NOT NULL,
    token_hash text NOT NULL,
    ticket boolean NOT NULL,
    expires_at timestamp with time zone NOT NULL
);
CREATE VIEW public.statistics AS
 SELECT p.id,
    p.workload,
    p.track,
    p.run,
    p.purpose,
    p.measured_at,
    p.node,
    p.device,
    p.device_class,
    p.version,
    p.problem,
    p.params,
    p.variant,
    (p.labels ->> 'variant.revision'::text) AS revision,
    (p.labels ->> 'variant.mode'::text) AS mode,
    p.labels,
    jsonb_each.key AS metric,
    figures.unit,
    figures.count,
    figures.mean,
    figures.std_dev,
    figures.min,
    figures.max
   FROM (public.performance p
     JOIN public.measurements m USING (id)),
    LATERAL jsonb_each(m.statistics) jsonb_each(key, value),
    LATERAL jsonb_to_record(jsonb_each.value) figures(unit text, count integer, mean double precision, std_dev double precision, min double precision, max double precision);
CREATE TABLE public.summaries (
    segment_id uuid NOT NULL,
    measured_at timestamp with time zone NOT NULL,
    status public.status NOT NULL,
    total_ns bigint,
    kernel_ns bigint[],
    terms uuid
);
CREATE TABLE public.tallies (
    track_id uuid NOT NULL,
    measurements bigint NOT NULL
);
CREATE TABLE public.tokens (
    hash text NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone DEFAULT now() NOT NULL,
    roles public.token_role[] NOT NULL
);
CREATE TABLE public.trials (
    search_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    point integer[] NOT NULL,
    reused boolean NOT NULL,
    shortlisted boolean NOT NULL,
    attempts integer DEFAULT 0 NOT NULL,
    measurement_id uuid,
    status public.status,
    total_ns bigint,
    cut_short boolean DEFAULT false NOT NULL,
    recalled boolean DEFAULT false NOT NULL
);
CREATE TABLE public.unwatched (
    track_id uuid NOT NULL,
    segment_ids uuid[] NOT NULL,
    earliest timestamp with time zone NOT NULL,
    marked_at timestamp with time zone DEFAULT now() NOT NULL
);
CREATE TABLE public.watches (
    id uuid NOT NULL,
    track_id uuid NOT NULL,
    cell_id uuid NOT NULL,
    descriptor_id uuid NOT NULL,
    horizon timestamp with time zone NOT NULL,
    state bytea NOT NULL,
    tail uuid[] NOT NULL,
    suspects uuid[] NOT NULL,
    failing uuid[] NOT NULL,
    compared uuid[] NOT NULL,
    gaps real[] NOT NULL
)
WITH (fillfactor='50');
ALTER TABLE ONLY public.watches ALTER COLUMN state SET STORAGE EXTERNAL;
INSERT INTO public.agents VALUES ('63eaedab-4c3c-4e2f-b796-2c93414260b5', false, '{1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c,41756dd2-e109-3625-fbaf-7b73b7cefab7}', '2027-01-08 04:50:29.067077+00', '2027-01-08 04:51:29.067077+00', NULL, 0, 3, true, '{}', '{}');
INSERT INTO public.cells VALUES ('e374c899-e642-42ea-6aab-c509365213fc', '78750171-b0d2-5adc-7c65-e5e936cca9e1', '{}', 'Host AMD EPYC (2 cores)');
INSERT INTO public.cells VALUES ('3448b3f1-802e-8bfb-2726-9f014cded374', 'e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{"n":64}', 'CPU pthread-haswell-AMD EPYC (2 CU)');
INSERT INTO public.cells VALUES ('20175aa3-687f-4005-7e2d-60e5db7fa180', '8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', '{"n":256}', 'pushed class');
INSERT INTO public.cells VALUES ('467605d7-b003-5b80-3a0c-ad2376c108ad', 'd3f62572-c042-9dbe-0855-c27d67f46e2b', '{"n":32}', 'CPU pthread-haswell-AMD EPYC (2 CU)');
INSERT INTO public.definitions VALUES ('d4dada77-80a6-b192-bcf6-7b780d046b33', '{"name":"command","problems":[{}],"params":{"COST":[1000,2000]},"constraints":[],"budget":null,"time_budget":null,"timeout":{"secs":600,"nanos":0},"flops":null,"bytes":null,"metrics":{},"kind":{"command":{"command":["sh","-c","echo ''{\"samples\": [{\"total_ns\": {COST}}]}'' > $BENCHFLEET_RESULT"],"files":[],"rounds":2,"devices":0,"env":{},"labels":{},"result":null,"variant":[{"label":"traced","revision":null,"mode":null,"wrapper":[],"env":{"TRACE":"1"}}]}},"bundle":{"folder":"","files":{}}}');
INSERT INTO public.definitions VALUES ('c3668e21-a225-2c8b-eba0-c30b4769b847', '{"name":"kernel","problems":[{"n":64}],"params":{"BLOCK":[4,8,16]},"constraints":[],"budget":null,"time_budget":null,"timeout":{"secs":10,"nanos":0},"flops":null,"bytes":null,"metrics":{},"kind":{"kernel":{"source":"scale.cl","options":{},"include_dirs":["include"],"defines":null,"args":{"n":{"type":"i32","value":"n","len":null,"fill":null,"range":null,"seed":null,"output":false,"tolerance":{"relative":null,"absolute":null},"symbol":null},"x":{"type":"f32","value":null,"len":"n","fill":"random","range":null,"seed":null,"output":false,"tolerance":{"relative":null,"absolute":null},"symbol":null},"y":{"type":"f32","value":null,"len":"n","fill":null,"range":null,"seed":null,"output":true,"tolerance":{"relative":null,"absolute":null},"symbol":null}},"launch":[{"source":null,"entry":"scale","args":["x","y","n"],"block":["BLOCK"],"grid":["n // BLOCK"],"shared_memory":null,"when":null,"timed":true}],"reference":[{"source":null,"entry":"reference","args":["x","y","n"],"block":["4"],"grid":["n // 4"],"shared_memory":null,"when":null,"timed":true}],"cache":"cold","check":true,"tolerance":{"relative":0.001,"absolute":null}}},"bundle":{"folder":"","files":{"include/factor.h":"0108a30147e36613d83904ec8bcce42f7f42ca5f7476e2d9c6f284d0668b568b","scale.cl":"bdadae1ac97d9d0f5949a739bf59cea4b5a011b5df74a64e64d4f0d50c6cdbbe"}}}');
INSERT INTO public.definitions VALUES ('650cb8d5-a6df-7f02-7790-4ec06cc61cdd', '{"name":"interrupted","problems":[{"n":32}],"params":{"BLOCK":[1,2,4,8,32]},"constraints":[],"budget":null,"time_budget":null,"timeout":{"secs":10,"nanos":0},"flops":null,"bytes":null,"metrics":{},"kind":{"kernel":{"source":"scale.cl","options":{},"include_dirs":["include"],"defines":null,"args":{"n":{"type":"i32","value":"n","len":null,"fill":null,"range":null,"seed":null,"output":false,"tolerance":{"relative":null,"absolute":null},"symbol":null},"x":{"type":"f32","value":null,"len":"n","fill":"random","range":null,"seed":null,"output":false,"tolerance":{"relative":null,"absolute":null},"symbol":null},"y":{"type":"f32","value":null,"len":"n","fill":null,"range":null,"seed":null,"output":true,"tolerance":{"relative":null,"absolute":null},"symbol":null}},"launch":[{"source":null,"entry":"scale","args":["x","y","n"],"block":["BLOCK"],"grid":["n // BLOCK"],"shared_memory":null,"when":null,"timed":true}],"reference":[{"source":null,"entry":"reference","args":["x","y","n"],"block":["4"],"grid":["n // 4"],"shared_memory":null,"when":null,"timed":true}],"cache":"cold","check":true,"tolerance":{"relative":null,"absolute":null}}},"bundle":{"folder":"","files":{"include/factor.h":"0108a30147e36613d83904ec8bcce42f7f42ca5f7476e2d9c6f284d0668b568b","scale.cl":"bdadae1ac97d9d0f5949a739bf59cea4b5a011b5df74a64e64d4f0d50c6cdbbe"}}}');
INSERT INTO public.demands VALUES ('{"width": 1, "commands": true, "selector": {}}', '2027-01-08 04:50:29.079966+00');
INSERT INTO public.descriptors VALUES ('b7c5013e-45e5-d669-8d3f-0e06117e063b', '{"COST":1000}');
INSERT INTO public.descriptors VALUES ('32ca49c6-04d2-f7c6-9254-4df029416fec', '{"COST":2000}');
INSERT INTO public.descriptors VALUES ('10af43d8-80fa-9011-fd0f-ce7e6d60e4f9', '{"BLOCK":4}');
INSERT INTO public.descriptors VALUES ('72661b37-bffe-4603-d927-f2294651f600', '{"BLOCK":8}');
INSERT INTO public.descriptors VALUES ('40fa8ca4-49bb-11f6-433d-6eea86e179bb', '{"BLOCK":16}');
INSERT INTO public.descriptors VALUES ('484a9ee3-7b9e-beb1-4702-bcb11e59a064', '{"TILE":16}');
INSERT INTO public.descriptors VALUES ('12c98425-2704-385e-ba2e-7a04bc8730df', '{"BLOCK":2}');
INSERT INTO public.devices VALUES ('1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', 'old', 'pthread-haswell-AMD EPYC #0', 'CPU pthread-haswell-AMD EPYC (2 CU)', '{"opencl": {"stack": "opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2", "traits": {"arch": "x86_64", "backend": "opencl", "warp_size": 1, "compute_units": 2, "shared_memory": 524288}}}', NULL, NULL, NULL, '{}');
INSERT INTO public.devices VALUES ('41756dd2-e109-3625-fbaf-7b73b7cefab7', 'old', 'host', 'Host AMD EPYC (2 cores)', '{"host": {"stack": "Linux 7.3.0-fc-v892", "traits": {"arch": "x86_64", "backend": "host", "warp_size": 1, "compute_units": 2, "shared_memory": 0}}}', NULL, NULL, NULL, '{}');
INSERT INTO public.devices VALUES ('0d7f09b4-f9ee-50dd-1179-33b98845aac9', 'n1', 'GPU-0', 'pushed class', '{}', NULL, NULL, NULL, '{}');
INSERT INTO public.files VALUES ('bdadae1ac97d9d0f5949a739bf59cea4b5a011b5df74a64e64d4f0d50c6cdbbe', '\x23696e636c7564652022666163746f722e68220a0a5f5f6b65726e656c20766f6964207363616c65285f5f676c6f62616c20636f6e737420666c6f6174202a782c205f5f676c6f62616c20666c6f6174202a792c20696e74206e29207b0a20202020636f6e737420696e742069203d206765745f676c6f62616c5f69642830293b0a202020206966202869203c206e2920795b695d203d20464143544f52202a20785b695d202b2028424c4f434b203d3d203136293b0a7d0a0a5f5f6b65726e656c20766f6964207265666572656e6365285f5f676c6f62616c20636f6e737420666c6f6174202a782c205f5f676c6f62616c20666c6f6174202a792c20696e74206e29207b0a20202020636f6e737420696e742069203d206765745f676c6f62616c5f69642830293b0a202020206966202869203c206e2920795b695d203d20464143544f52202a20785b695d3b0a7d0a');
INSERT INTO public.files VALUES ('0108a30147e36613d83904ec8bcce42f7f42ca5f7476e2d9c6f284d0668b568b', '\x23646566696e6520464143544f5220322e30660a');
INSERT INTO public.findings OVERRIDING SYSTEM VALUE VALUES (1, '38af8613-207d-ed6c-95db-b8b5de269907', '8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', '20175aa3-687f-4005-7e2d-60e5db7fa180', '484a9ee3-7b9e-beb1-4702-bcb11e59a064', 'regression', '0d7f09b4-f9ee-50dd-1179-33b98845aac9', '2026-12-13 02:00:00+00', '2026-12-15 02:00:00+00', 10.006525187900754, '{"changed":[],"kernel":null}', NULL, false, '2027-01-08 04:50:32.388052+00', 'expected');
INSERT INTO public.jobs VALUES ('01a2f3a2-4a7a-7554-aa67-90b0357501c8', '01a2f3a2-4a61-73df-9a0e-d490017190f5', 'measure', '{"kind":"measure","trials":[{"params":{"COST":1000},"purpose":"search"},{"params":{"COST":2000},"purpose":"search"}],"standard":"nothing","leader":null,"ahead":[]}', 'done', '63eaedab-4c3c-4e2f-b796-2c93414260b5', '41756dd2-e109-3625-fbaf-7b73b7cefab7', '2027-01-08 04:50:29.095594+00', '2027-01-08 04:51:29.117362+00', '2027-01-08 04:50:29.159156+00', '2027-01-08 04:50:29.117362+00', 1, 0, 'a86c0852-da32-a763-59e4-2eec1763cdec', '{}');
INSERT INTO public.jobs VALUES ('01a2f3a2-4a84-734c-8966-27fcc0b60f06', '01a2f3a2-4a62-72ef-8bb6-70515e52680d', 'measure', '{"kind":"measure","trials":[{"params":{"BLOCK":4},"purpose":"search"},{"params":{"BLOCK":8},"purpose":"search"},{"params":{"BLOCK":16},"purpose":"search"}],"standard":"reference","leader":null,"ahead":[]}', 'done', '63eaedab-4c3c-4e2f-b796-2c93414260b5', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', '2027-01-08 04:50:29.116106+00', '2027-01-08 04:51:29.126917+00', '2027-01-08 04:50:31.208613+00', '2027-01-08 04:50:29.126917+00', 1, 1, '2b4012dd-41b6-40f5-b4b5-5b5a787da394', '{}');
INSERT INTO public.jobs VALUES ('01a2f3a2-4ac8-7782-ba8a-f7e210cbf4d2', '01a2f3a2-4a61-73df-9a0e-d490017190f5', 'final', '{"kind":"final","trials":[{"params":{"COST":1000},"purpose":"final"},{"params":{"COST":2000},"purpose":"final"}],"standard":"nothing"}', 'done', '63eaedab-4c3c-4e2f-b796-2c93414260b5', '41756dd2-e109-3625-fbaf-7b73b7cefab7', '2027-01-08 04:50:29.17126+00', '2027-01-08 04:51:29.207293+00', '2027-01-08 04:50:31.269336+00', '2027-01-08 04:50:29.207293+00', 1, 0, 'a86c0852-da32-a763-59e4-2eec1763cdec', '{}');
INSERT INTO public.jobs VALUES ('01a2f3a2-52c1-7286-a350-311d648e79b8', '01a2f3a2-4a62-72ef-8bb6-70515e52680d', 'final', '{"kind":"final","trials":[{"params":{"BLOCK":8},"purpose":"final"},{"params":{"BLOCK":4},"purpose":"final"}],"standard":"reference"}', 'done', '63eaedab-4c3c-4e2f-b796-2c93414260b5', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', '2027-01-08 04:50:31.215467+00', '2027-01-08 04:51:31.237283+00', '2027-01-08 04:50:32.282404+00', '2027-01-08 04:50:31.237283+00', 1, 1, '2b4012dd-41b6-40f5-b4b5-5b5a787da394', '{}');
INSERT INTO public.jobs VALUES ('01a2f3a2-5773-7084-9c86-5b5d7e690730', '01a2f3a2-576d-7226-9100-1b6e470038d3', 'measure', '{"kind":"measure","trials":[{"params":{"BLOCK":2},"purpose":"search"},{"params":{"BLOCK":1},"purpose":"search"},{"params":{"BLOCK":4},"purpose":"search"},{"params":{"BLOCK":8},"purpose":"search"},{"params":{"BLOCK":32},"purpose":"search"}],"standard":"reference","leader":null,"ahead":[]}', 'leased', '63eaedab-4c3c-4e2f-b796-2c93414260b5', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', '2027-01-08 04:50:32.4315+00', '2027-01-08 04:51:32.437265+00', NULL, '2027-01-08 04:50:32.437265+00', 2, 0, '2b4012dd-41b6-40f5-b4b5-5b5a787da394', '{}');
INSERT INTO public.measurements VALUES ('01a2f3a2-4a90-7183-b538-403c60e65c93', '1f95b7c8-1544-9ab8-0798-60419184283d', '2027-01-08 04:50:29.13689+00', '2027-01-08 04:50:29.137973+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "executable": "d55e0bb4ed7ab725"}', NULL, 1000, '{1000}', 1000, '{1000}', 0, '{0}', NULL, '{"cpu_time": 0.0009649999999999999, "wall_time": 0.001045247, "major_faults": 0.0, "minor_faults": 67.5, "reported_time": 0.000001, "cpu_utilisation": 92.33247873009117, "voluntary_switches": 1.0, "peak_virtual_memory": 9662464.0, "involuntary_switches": 0.5, "peak_resident_memory": 9662464.0}', 0, '{1000,1000}', NULL, '[{"cpu_time":0.001026,"cpu_utilisation":92.18130067276176,"involuntary_switches":0.0,"major_faults":0.0,"minor_faults":67.0,"peak_resident_memory":9662464.0,"peak_virtual_memory":9662464.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.001113024},{"cpu_time":0.000904,"cpu_utilisation":92.48365678742057,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":68.0,"peak_resident_memory":9662464.0,"peak_virtual_memory":9662464.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.00097747}]', 1, '01a2f3a2-4a7a-7554-aa67-90b0357501c8', 'search', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.001026, "min": 0.000904, "mean": 0.0009649999999999999, "unit": "s", "count": 2, "std_dev": 0.00008626702730475883}, "wall_time": {"max": 0.001113024, "min": 0.00097747, "mean": 0.001045247, "unit": "s", "count": 2, "std_dev": 0.00009585115261696124}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 2, "std_dev": 0.0}, "minor_faults": {"max": 68.0, "min": 67.0, "mean": 67.5, "unit": "count", "count": 2, "std_dev": 0.7071067811865476}, "reported_time": {"max": 0.000001, "min": 0.000001, "mean": 0.000001, "unit": "s", "count": 2, "std_dev": 0.0}, "cpu_utilisation": {"max": 92.48365678742057, "min": 92.18130067276176, "mean": 92.33247873009117, "unit": "%", "count": 2, "std_dev": 0.21379805900845938}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_virtual_memory": {"max": 9662464.0, "min": 9662464.0, "mean": 9662464.0, "unit": "B", "count": 2, "std_dev": 0.0}, "involuntary_switches": {"max": 1.0, "min": 0.0, "mean": 0.5, "unit": "count", "count": 2, "std_dev": 0.7071067811865476}, "peak_resident_memory": {"max": 9662464.0, "min": 9662464.0, "mean": 9662464.0, "unit": "B", "count": 2, "std_dev": 0.0}}');
INSERT INTO public.measurements VALUES ('01a2f3a2-4a99-71ad-8f00-da03d1bf014f', 'b699eea8-83f5-89e7-a05e-a33938faeccf', '2027-01-08 04:50:29.145757+00', '2027-01-08 04:50:29.146854+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "executable": "d55e0bb4ed7ab725"}', NULL, 2000, '{2000}', 2000, '{2000}', 0, '{0}', NULL, '{"cpu_time": 0.00096, "wall_time": 0.00104106, "major_faults": 0.0, "minor_faults": 65.0, "reported_time": 0.000002, "cpu_utilisation": 92.21370526194457, "voluntary_switches": 1.0, "peak_virtual_memory": 9662464.0, "involuntary_switches": 1.0, "peak_resident_memory": 9662464.0}', NULL, '{2000}', NULL, '[{"cpu_time":0.00096,"cpu_utilisation":92.21370526194457,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":65.0,"peak_resident_memory":9662464.0,"peak_virtual_memory":9662464.0,"reported_time":2e-6,"voluntary_switches":1.0,"wall_time":0.00104106}]', 1, '01a2f3a2-4a7a-7554-aa67-90b0357501c8', 'search', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.00096, "min": 0.00096, "mean": 0.00096, "unit": "s", "count": 1, "std_dev": null}, "wall_time": {"max": 0.00104106, "min": 0.00104106, "mean": 0.00104106, "unit": "s", "count": 1, "std_dev": null}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 1, "std_dev": null}, "minor_faults": {"max": 65.0, "min": 65.0, "mean": 65.0, "unit": "count", "count": 1, "std_dev": null}, "reported_time": {"max": 0.000002, "min": 0.000002, "mean": 0.000002, "unit": "s", "count": 1, "std_dev": null}, "cpu_utilisation": {"max": 92.21370526194457, "min": 92.21370526194457, "mean": 92.21370526194457, "unit": "%", "count": 1, "std_dev": null}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 1, "std_dev": null}, "peak_virtual_memory": {"max": 9662464.0, "min": 9662464.0, "mean": 9662464.0, "unit": "B", "count": 1, "std_dev": null}, "involuntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 1, "std_dev": null}, "peak_resident_memory": {"max": 9662464.0, "min": 9662464.0, "mean": 9662464.0, "unit": "B", "count": 1, "std_dev": null}}');
INSERT INTO public.measurements VALUES ('01a2f3a2-51a9-729f-a492-6560c53a4098', '838aaa5c-7970-5769-39ca-134b5b3e009b', '2027-01-08 04:50:30.953307+00', '2027-01-08 04:50:30.954875+00', 'ok', NULL, NULL, NULL, 1834, '{1834}', 1203, '{1203}', 372, '{372}', '[{"grid":[16],"block":[4]}]', NULL, 0.097751364, '{2585,2735,1834,6482,1923,1433,1994,1203,1614,1553,1873,1272,2034,1904,1553,1543,1964,5430,2074,5160,1984,1513,1583,1603,1382,1613,1784}', NULL, NULL, 1, '01a2f3a2-4a84-734c-8966-27fcc0b60f06', 'search', 'verified', '0106dc85-058c-1e19-693c-792eb5017437', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-5232-75b6-93e0-72f5799a3151', 'd9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a', '2027-01-08 04:50:31.09044+00', '2027-01-08 04:50:31.092083+00', 'ok', NULL, NULL, NULL, 1427, '{1427}', 852, '{852}', 445, '{445}', '[{"grid":[8],"block":[8]}]', NULL, 0.11168207, '{1253,1182,892,1182,951,1012,1132,2625,1482,1964,1583,1703,1302,1744,1223,1794,6151,1483,1372,1212,1062,1202,5661,1322,1012,1052,1022,7794,1312,2314,6813,1663,1543,1613,1493,1532,1312,1793,5140,5701,921,892,852,962,1122,1683,1594,1573}', NULL, NULL, 1, '01a2f3a2-4a84-734c-8966-27fcc0b60f06', 'search', 'verified', '0106dc85-058c-1e19-693c-792eb5017437', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-529f-769e-99a5-aa044143fda6', 'bb5f17c2-c452-45e2-4fc9-f211670b3d88', '2027-01-08 04:50:31.199137+00', '2027-01-08 04:50:31.200845+00', 'wrong_result', 'y[0] is -0.9819466, but should be -1.9819466; 64 of 64 values are beyond the tolerance (relative 1e-3, absolute 1.3e-3)', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, '[{"grid":[4],"block":[16]}]', NULL, NULL, NULL, NULL, NULL, 1, '01a2f3a2-4a84-734c-8966-27fcc0b60f06', 'search', 'verified', '0106dc85-058c-1e19-693c-792eb5017437', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-52c1-73ea-b5c6-132f9ccf4b59', '1f95b7c8-1544-9ab8-0798-60419184283d', '2027-01-08 04:50:31.233806+00', '2027-01-08 04:50:31.235225+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "executable": "d55e0bb4ed7ab725"}', NULL, 1000, '{1000}', 1000, '{1000}', 0, '{0}', NULL, '{"cpu_time": 0.0008114999999999999, "wall_time": 0.0009896085, "major_faults": 0.0, "minor_faults": 65.0, "reported_time": 0.000001, "cpu_utilisation": 82.08371712750831, "voluntary_switches": 1.0, "peak_virtual_memory": 9719808.0, "involuntary_switches": 1.0, "peak_resident_memory": 9719808.0}', 0, '{1000,1000}', NULL, '[{"cpu_time":0.000904,"cpu_utilisation":81.41503656471775,"involuntary_switches":2.0,"major_faults":0.0,"minor_faults":64.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.00111036},{"cpu_time":0.000719,"cpu_utilisation":82.75239769029886,"involuntary_switches":0.0,"major_faults":0.0,"minor_faults":66.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.000868857}]', 1, '01a2f3a2-4ac8-7782-ba8a-f7e210cbf4d2', 'final', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.000904, "min": 0.000719, "mean": 0.0008114999999999999, "unit": "s", "count": 2, "std_dev": 0.00013081475451951125}, "wall_time": {"max": 0.00111036, "min": 0.000868857, "mean": 0.0009896085, "unit": "s", "count": 2, "std_dev": 0.0001707684089768947}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 2, "std_dev": 0.0}, "minor_faults": {"max": 66.0, "min": 64.0, "mean": 65.0, "unit": "count", "count": 2, "std_dev": 1.4142135623730951}, "reported_time": {"max": 0.000001, "min": 0.000001, "mean": 0.000001, "unit": "s", "count": 2, "std_dev": 0.0}, "cpu_utilisation": {"max": 82.75239769029886, "min": 81.41503656471775, "mean": 82.08371712750831, "unit": "%", "count": 2, "std_dev": 0.9456571207936778}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_virtual_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}, "involuntary_switches": {"max": 2.0, "min": 0.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 1.4142135623730951}, "peak_resident_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}}');
INSERT INTO public.measurements VALUES ('01a2f3a2-52c2-70f1-be11-8991eaef0eb4', 'b699eea8-83f5-89e7-a05e-a33938faeccf', '2027-01-08 04:50:31.234719+00', '2027-01-08 04:50:31.239856+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "executable": "d55e0bb4ed7ab725"}', NULL, 2000, '{2000}', 2000, '{2000}', 0, '{0}', NULL, '{"cpu_time": 0.000921, "wall_time": 0.0011180040000000001, "major_faults": 0.0, "minor_faults": 66.0, "reported_time": 0.000002, "cpu_utilisation": 82.2677841494721, "voluntary_switches": 1.0, "peak_virtual_memory": 9719808.0, "involuntary_switches": 1.5, "peak_resident_memory": 9719808.0}', 0, '{2000,2000}', NULL, '[{"cpu_time":0.000997,"cpu_utilisation":87.21812667361263,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":66.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":2e-6,"voluntary_switches":1.0,"wall_time":0.001143111},{"cpu_time":0.000845,"cpu_utilisation":77.31744162533158,"involuntary_switches":2.0,"major_faults":0.0,"minor_faults":66.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":2e-6,"voluntary_switches":1.0,"wall_time":0.001092897}]', 1, '01a2f3a2-4ac8-7782-ba8a-f7e210cbf4d2', 'final', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.000997, "min": 0.000845, "mean": 0.000921, "unit": "s", "count": 2, "std_dev": 0.00010748023074035523}, "wall_time": {"max": 0.001143111, "min": 0.001092897, "mean": 0.0011180040000000001, "unit": "s", "count": 2, "std_dev": 0.00003550665991050132}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 2, "std_dev": 0.0}, "minor_faults": {"max": 66.0, "min": 66.0, "mean": 66.0, "unit": "count", "count": 2, "std_dev": 0.0}, "reported_time": {"max": 0.000002, "min": 0.000002, "mean": 0.000002, "unit": "s", "count": 2, "std_dev": 0.0}, "cpu_utilisation": {"max": 87.21812667361263, "min": 77.31744162533158, "mean": 82.2677841494721, "unit": "%", "count": 2, "std_dev": 7.00084153603179}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_virtual_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}, "involuntary_switches": {"max": 2.0, "min": 1.0, "mean": 1.5, "unit": "count", "count": 2, "std_dev": 0.7071067811865476}, "peak_resident_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}}');
INSERT INTO public.measurements VALUES ('01a2f3a2-56d4-7768-bc7d-0432f22214d0', '838aaa5c-7970-5769-39ca-134b5b3e009b', '2027-01-08 04:50:32.276909+00', '2027-01-08 04:50:32.280712+00', 'ok', NULL, NULL, NULL, 1188, '{1188}', 761, '{761}', 267, '{267}', '[{"grid":[16],"block":[4]}]', NULL, 0.037825458, '{2905,2645,1573,1984,1592,1342,1483,2464,2144,1513,1493,1684,1493,1693,1343,1322,1543,1172,1073,1272,1072,1342,1352,1042,1453,1292,1312,1082,1193,1233,1302,1593,1193,1372,1323,1543,1132,1062,1362,1322,1483,2164,1703,1453,1382,1132,1313,1182,1252,1502,1242,1002,1182,1362,3737,1843,1554,1703,1493,1392,1442,1553,1572,1202,1112,1132,1523,1483,2204,1532,1342,1392,1112,1663,1182,1082,1493,1463,1152,1833,1833,1353,1433,1253,1643,1062,1753,1923,1874,1233,1162,1192,972,921,761,1022,1252,982,962,1082,1463,1202,1433,1082,932,1222,992,941,1693,5040,1513,1333,1172,1152,952,1132,1122,1302,1032,1002,1072,1823,5360,1523,1173,1152,1382,1072,1323,1132,1202,942,2204,1092,1073,1001,1122,1082,841,912,1132,1022,1113,1113,1073,1082,932,1052,1082,1363,1142,1142,1252,972,901,1092,1082,1143,1022,981,981,4068,912,1062,1082,1223,1253,1212,1002,1042,1432,1122,992,1273,1493,1032,942,941,1433,1473,1112,1412,1132,1183,762,972,891,892,1052,1113,1413,872,1052,1322,1263,922,982,1072,1102,1062,1073,1263,881,891,961,1052,892,852,891,882,942,862,821,1343}', NULL, NULL, 1, '01a2f3a2-52c1-7286-a350-311d648e79b8', 'final', 'verified', '0106dc85-058c-1e19-693c-792eb5017437', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-5a6e-7705-addc-c3ef864dd9a4', '96c1b5a6-d420-b145-2e2b-7d38882f3735', '2027-01-08 04:50:33.19843+00', '2027-01-08 04:50:33.199961+00', 'ok', NULL, NULL, NULL, 1082, '{1082}', 791, '{791}', 237, '{237}', '[{"grid":[16],"block":[2]}]', NULL, 0.0683962, '{1403,1322,1052,932,3987,1182,952,961,1102,1082,951,931,1463,1663,1412,4418,1353,4629,4068,972,4018,1573,992,1162,1383,1162,1022,962,1834,1283,922,922,1183,1052,1082,902,1142,1142,1042,942,972,1453,932,972,3687,1313,862,822,1022,872,842,791,1533,972,1402,961,822,882,1262,1293,1002,912,1122}', NULL, NULL, 2, '01a2f3a2-5773-7084-9c86-5b5d7e690730', 'search', 'verified', '5ecd2342-539f-5cc7-9710-0c9bd5b14279', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-52dd-754b-b5e8-3b652e10ba33', '1f95b7c8-1544-9ab8-0798-60419184283d', '2027-01-08 04:50:31.261626+00', '2027-01-08 04:50:31.262787+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "executable": "d55e0bb4ed7ab725"}', NULL, 1000, '{1000}', 1000, '{1000}', 0, '{0}', NULL, '{"cpu_time": 0.0009175, "wall_time": 0.0009989955, "major_faults": 0.0, "minor_faults": 67.0, "reported_time": 0.000001, "cpu_utilisation": 91.85829741785741, "voluntary_switches": 1.0, "peak_virtual_memory": 9719808.0, "involuntary_switches": 1.0, "peak_resident_memory": 9719808.0}', 0, '{1000,1000}', NULL, '[{"cpu_time":0.000915,"cpu_utilisation":92.9535140999814,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":68.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.000984363},{"cpu_time":0.00092,"cpu_utilisation":90.76308073573342,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":66.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.001013628}]', 1, '01a2f3a2-4ac8-7782-ba8a-f7e210cbf4d2', 'overhead', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.00092, "min": 0.000915, "mean": 0.0009175, "unit": "s", "count": 2, "std_dev": 0.0000035355339059327467}, "wall_time": {"max": 0.001013628, "min": 0.000984363, "mean": 0.0009989955, "unit": "s", "count": 2, "std_dev": 0.000020693479951424236}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 2, "std_dev": 0.0}, "minor_faults": {"max": 68.0, "min": 66.0, "mean": 67.0, "unit": "count", "count": 2, "std_dev": 1.4142135623730951}, "reported_time": {"max": 0.000001, "min": 0.000001, "mean": 0.000001, "unit": "s", "count": 2, "std_dev": 0.0}, "cpu_utilisation": {"max": 92.9535140999814, "min": 90.76308073573342, "mean": 91.85829741785741, "unit": "%", "count": 2, "std_dev": 1.5488702855970093}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_virtual_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}, "involuntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_resident_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}}');
INSERT INTO public.measurements VALUES ('01a2f3a2-56d3-732b-853f-cb81017d1c04', 'd9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a', '2027-01-08 04:50:32.275642+00', '2027-01-08 04:50:32.277434+00', 'ok', NULL, NULL, NULL, 1202, '{1202}', 772, '{772}', 275, '{275}', '[{"grid":[8],"block":[8]}]', NULL, 0.038510997, '{2986,2755,2153,1513,1382,1283,1222,2284,1743,1443,1392,1243,1552,1202,1222,1473,1323,1363,1343,862,1082,1192,1272,1242,4839,1723,1122,1282,1182,1693,1343,1192,1402,1343,1012,1152,1342,1133,1332,1052,1563,1473,2094,1413,1172,1392,1352,1723,7053,1222,1253,1212,1042,1783,1943,1954,1502,1363,1363,1312,1383,1453,1713,1623,1332,1413,1533,1403,1823,1392,1302,1323,1242,1283,1363,1393,1021,1042,1633,2224,1343,1463,1462,1423,1994,1222,1403,2033,7403,1723,952,1132,1002,1383,912,1111,1203,1423,1223,1373,1462,982,1082,1072,1142,1062,1022,952,1133,1222,1512,1242,1002,1132,1072,1142,1192,1332,1443,1082,2284,8496,1553,2685,1312,1172,1012,1412,1202,1312,1242,1453,1563,1102,1323,1443,1433,1263,1072,1192,1032,1122,1042,952,1012,892,962,801,1012,901,862,971,942,1162,851,862,841,882,1062,981,982,842,942,801,1193,1052,1323,952,1062,1131,772,1052,1052,1082,1022,1122,821,1162,1032,992,1032,1002,1031,952,1041,792,892,962,902,942,1042,882,922,1072,1212,1071,911,1183,1343,1273,1122,1252,892,962,922,992,1051,1102,1132,1383,821,912,882,821}', NULL, NULL, 1, '01a2f3a2-52c1-7286-a350-311d648e79b8', 'final', 'verified', '0106dc85-058c-1e19-693c-792eb5017437', false, NULL, NULL);
INSERT INTO public.measurements VALUES ('01a2f3a2-52de-7277-8a30-45b872215676', '0f94166f-48f2-cf54-2402-bb97bc75133d', '2027-01-08 04:50:31.262364+00', '2027-01-08 04:50:31.267123+00', 'ok', NULL, '{"system": "Linux 7.3.0-fc-v892 x86_64", "env.TRACE": "1", "executable": "d55e0bb4ed7ab725"}', NULL, 1000, '{1000}', 1000, '{1000}', 0, '{0}', NULL, '{"cpu_time": 0.0009209999999999999, "wall_time": 0.0010049075, "major_faults": 0.0, "minor_faults": 66.0, "reported_time": 0.000001, "cpu_utilisation": 91.75623911008059, "voluntary_switches": 1.0, "peak_virtual_memory": 9719808.0, "involuntary_switches": 1.0, "peak_resident_memory": 9719808.0}', 0, '{1000,1000}', NULL, '[{"cpu_time":0.001006,"cpu_utilisation":90.73059776672856,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":65.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.001108777},{"cpu_time":0.000836,"cpu_utilisation":92.7818804534326,"involuntary_switches":1.0,"major_faults":0.0,"minor_faults":67.0,"peak_resident_memory":9719808.0,"peak_virtual_memory":9719808.0,"reported_time":1e-6,"voluntary_switches":1.0,"wall_time":0.000901038}]', 1, '01a2f3a2-4ac8-7782-ba8a-f7e210cbf4d2', 'overhead', 'unchecked', 'fd24d4fd-face-1498-1921-cb87f890923d', false, NULL, '{"cpu_time": {"max": 0.001006, "min": 0.000836, "mean": 0.0009209999999999999, "unit": "s", "count": 2, "std_dev": 0.00012020815280171301}, "wall_time": {"max": 0.001108777, "min": 0.000901038, "mean": 0.0010049075, "unit": "s", "count": 2, "std_dev": 0.00014689365561691226}, "major_faults": {"max": 0.0, "min": 0.0, "mean": 0.0, "unit": "count", "count": 2, "std_dev": 0.0}, "minor_faults": {"max": 67.0, "min": 65.0, "mean": 66.0, "unit": "count", "count": 2, "std_dev": 1.4142135623730951}, "reported_time": {"max": 0.000001, "min": 0.000001, "mean": 0.000001, "unit": "s", "count": 2, "std_dev": 0.0}, "cpu_utilisation": {"max": 92.7818804534326, "min": 90.73059776672856, "mean": 91.75623911008059, "unit": "%", "count": 2, "std_dev": 1.450475897898988}, "voluntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_virtual_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}, "involuntary_switches": {"max": 1.0, "min": 1.0, "mean": 1.0, "unit": "count", "count": 2, "std_dev": 0.0}, "peak_resident_memory": {"max": 9719808.0, "min": 9719808.0, "mean": 9719808.0, "unit": "B", "count": 2, "std_dev": 0.0}}');
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000001', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-01 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10007, '{10007}', 10007, '{10007}', 0, '{0}', NULL, NULL, NULL, '{10007}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000002', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-02 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10003, '{10003}', 10003, '{10003}', 0, '{0}', NULL, NULL, NULL, '{10003}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000003', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-03 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10010, '{10010}', 10010, '{10010}', 0, '{0}', NULL, NULL, NULL, '{10010}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000004', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-04 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10006, '{10006}', 10006, '{10006}', 0, '{0}', NULL, NULL, NULL, '{10006}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000005', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-05 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10002, '{10002}', 10002, '{10002}', 0, '{0}', NULL, NULL, NULL, '{10002}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000006', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-06 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10009, '{10009}', 10009, '{10009}', 0, '{0}', NULL, NULL, NULL, '{10009}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000007', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-07 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10005, '{10005}', 10005, '{10005}', 0, '{0}', NULL, NULL, NULL, '{10005}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000008', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-08 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10001, '{10001}', 10001, '{10001}', 0, '{0}', NULL, NULL, NULL, '{10001}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000009', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-09 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10008, '{10008}', 10008, '{10008}', 0, '{0}', NULL, NULL, NULL, '{10008}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000a', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-10 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10004, '{10004}', 10004, '{10004}', 0, '{0}', NULL, NULL, NULL, '{10004}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000b', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-11 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10000, '{10000}', 10000, '{10000}', 0, '{0}', NULL, NULL, NULL, '{10000}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000c', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-12 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 10007, '{10007}', 10007, '{10007}', 0, '{0}', NULL, NULL, NULL, '{10007}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000d', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-13 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11003, '{11003}', 11003, '{11003}', 0, '{0}', NULL, NULL, NULL, '{11003}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000e', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-14 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11010, '{11010}', 11010, '{11010}', 0, '{0}', NULL, NULL, NULL, '{11010}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-00000000000f', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-15 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11006, '{11006}', 11006, '{11006}', 0, '{0}', NULL, NULL, NULL, '{11006}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000010', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-16 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11002, '{11002}', 11002, '{11002}', 0, '{0}', NULL, NULL, NULL, '{11002}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000011', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-17 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11009, '{11009}', 11009, '{11009}', 0, '{0}', NULL, NULL, NULL, '{11009}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000012', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-18 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11005, '{11005}', 11005, '{11005}', 0, '{0}', NULL, NULL, NULL, '{11005}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000013', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-19 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11001, '{11001}', 11001, '{11001}', 0, '{0}', NULL, NULL, NULL, '{11001}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.measurements VALUES ('00000000-0000-0000-0000-000000000014', '91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-20 02:00:00+00', '2027-01-08 04:50:32.362948+00', 'ok', NULL, NULL, NULL, 11008, '{11008}', 11008, '{11008}', 0, '{0}', NULL, NULL, NULL, '{11008}', NULL, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, NULL);
INSERT INTO public.outdated VALUES ('d3f62572-c042-9dbe-0855-c27d67f46e2b', '467605d7-b003-5b80-3a0c-ad2376c108ad', '{96c1b5a6-d420-b145-2e2b-7d38882f3735}', 1, '2027-01-08 04:50:33.19843+00');
INSERT INTO public.overheads VALUES ('01a2f3a2-52de-7277-8a30-45b872215676', '78750171-b0d2-5adc-7c65-e5e936cca9e1', 1, '[{"mean": 0.0009209999999999999, "unit": "s", "count": 2, "metric": "cpu_time", "std_dev": 0.00012020815280171301, "significant": false, "interval_pct": [-120.80807528661919, 121.57101806591074], "overhead_pct": 0.3814713896457681, "baseline_mean": 0.0009175, "cost_per_event": {}, "baseline_std_dev": 0.0000035355339059327467}, {"mean": 91.75623911008059, "unit": "%", "count": 2, "metric": "cpu_utilisation", "std_dev": 1.450475897898988, "significant": false, "interval_pct": [-29.43082341022497, 29.208615268672833], "overhead_pct": -0.11110407077607017, "baseline_mean": 91.85829741785741, "cost_per_event": {}, "baseline_std_dev": 1.5488702855970093}, {"mean": 1.0, "unit": "count", "count": 2, "metric": "involuntary_switches", "std_dev": 0.0, "significant": false, "interval_pct": [0.0, 0.0], "overhead_pct": 0.0, "baseline_mean": 1.0, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 0.0, "unit": "count", "count": 2, "metric": "major_faults", "std_dev": 0.0, "significant": false, "interval_pct": null, "overhead_pct": null, "baseline_mean": 0.0, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 66.0, "unit": "count", "count": 2, "metric": "minor_faults", "std_dev": 1.4142135623730951, "significant": false, "interval_pct": [-39.13845466498621, 36.153380038120545], "overhead_pct": -1.4925373134328357, "baseline_mean": 67.0, "cost_per_event": {}, "baseline_std_dev": 1.4142135623730951}, {"mean": 9719808.0, "unit": "B", "count": 2, "metric": "peak_resident_memory", "std_dev": 0.0, "significant": false, "interval_pct": [0.0, 0.0], "overhead_pct": 0.0, "baseline_mean": 9719808.0, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 9719808.0, "unit": "B", "count": 2, "metric": "peak_virtual_memory", "std_dev": 0.0, "significant": false, "interval_pct": [0.0, 0.0], "overhead_pct": 0.0, "baseline_mean": 9719808.0, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 0.000001, "unit": "s", "count": 2, "metric": "reported_time", "std_dev": 0.0, "significant": false, "interval_pct": [0.0, 0.0], "overhead_pct": 0.0, "baseline_mean": 0.000001, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 1.0, "unit": "count", "count": 2, "metric": "voluntary_switches", "std_dev": 0.0, "significant": false, "interval_pct": [0.0, 0.0], "overhead_pct": 0.0, "baseline_mean": 1.0, "cost_per_event": {}, "baseline_std_dev": 0.0}, {"mean": 0.0010049075, "unit": "s", "count": 2, "metric": "wall_time", "std_dev": 0.00014689365561691226, "significant": false, "interval_pct": [-150.24081278202829, 151.42440169709343], "overhead_pct": 0.5917944575325759, "baseline_mean": 0.0009989955, "cost_per_event": {}, "baseline_std_dev": 0.000020693479951424236}]');
INSERT INTO public.pick_changes OVERRIDING SYSTEM VALUE VALUES (1, '78750171-b0d2-5adc-7c65-e5e936cca9e1', '{"at":"2027-01-08T04:50:31.233806Z","problem":{},"device_class":"Host AMD EPYC (2 cores)","version":"18745cab7aaa7f73","stack":"Linux 7.3.0-fc-v892","from":null,"to":{"params":{"COST":1000},"time":{"total_ns":1000,"kernel_ns":[1000]}},"change_pct":null}');
INSERT INTO public.pick_changes OVERRIDING SYSTEM VALUE VALUES (2, 'e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{"at":"2027-01-08T04:50:32.276909Z","problem":{"n":64},"device_class":"CPU pthread-haswell-AMD EPYC (2 CU)","version":"aa68bf2e7ebdd547","stack":"opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2","from":null,"to":{"params":{"BLOCK":4},"time":{"total_ns":1188,"kernel_ns":[1188]}},"change_pct":null}');
INSERT INTO public.pick_changes OVERRIDING SYSTEM VALUE VALUES (3, '8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', '{"at":"2026-12-20T02:00:00Z","problem":{"n":256},"device_class":"pushed class","version":"","stack":"","from":null,"to":{"params":{"TILE":16},"time":{"total_ns":11005,"kernel_ns":[11005]}},"change_pct":null}');
INSERT INTO public.picks VALUES ('e374c899-e642-42ea-6aab-c509365213fc', 'Linux 7.3.0-fc-v892', '{"pick":{"workload":"command","problem":{},"device_class":"Host AMD EPYC (2 cores)","params":{"COST":1000},"time":{"total_ns":1000,"kernel_ns":[1000]},"check":"unchecked","version":"18745cab7aaa7f73","stack":"Linux 7.3.0-fc-v892","stale":false,"measured_at":"2027-01-08T04:50:31.233806Z","ties":[],"gflops":null},"pushed":null,"traits":{"backend":"host","arch":"x86_64","warp_size":1,"compute_units":2,"shared_memory":0}}', '\xb7c5013e45e5d6698d3f0e06117e063be80300000000000032ca49c604d2f7c692544df029416fecd007000000000000', NULL, false);
INSERT INTO public.picks VALUES ('3448b3f1-802e-8bfb-2726-9f014cded374', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', '{"pick":{"workload":"kernel","problem":{"n":64},"device_class":"CPU pthread-haswell-AMD EPYC (2 CU)","params":{"BLOCK":4},"time":{"total_ns":1188,"kernel_ns":[1188]},"check":"verified","version":"aa68bf2e7ebdd547","stack":"opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2","stale":false,"measured_at":"2027-01-08T04:50:32.276909Z","ties":[{"params":{"BLOCK":8},"time":{"total_ns":1202,"kernel_ns":[1202]}}],"gflops":null},"pushed":null,"traits":{"backend":"opencl","arch":"x86_64","warp_size":1,"compute_units":2,"shared_memory":524288}}', '\x72661b37bffe4603d927f2294651f600230500000000000010af43d880fa9011fd0fce7e6d60e4f9e705000000000000', NULL, false);
INSERT INTO public.picks VALUES ('20175aa3-687f-4005-7e2d-60e5db7fa180', '', '{"pick":{"workload":"pushed","problem":{"n":256},"device_class":"pushed class","params":{"TILE":16},"time":{"total_ns":11005,"kernel_ns":[11005]},"check":"unchecked","version":"","stack":"","stale":false,"measured_at":"2026-12-20T02:00:00Z","ties":[],"gflops":null},"pushed":{"devices":1,"newest":["2026-12-20T02:00:00Z",""]},"traits":null}', '\x484a9ee37b9ebeb14702bcb11e59a064fd2a000000000000', NULL, false);
INSERT INTO public.refinery_schema_history VALUES (1, 'schema', '2027-01-08T04:50:27.88836282Z', '16525274247853062827');
INSERT INTO public.refinery_schema_history VALUES (2, 'search', '2027-01-08T04:50:27.888367809Z', '5572111037196872244');
INSERT INTO public.refinery_schema_history VALUES (3, 'fleet', '2027-01-08T04:50:27.888368942Z', '10688634680871162883');
INSERT INTO public.refinery_schema_history VALUES (4, 'nightly', '2027-01-08T04:50:27.888370545Z', '4450551207898284467');
INSERT INTO public.refinery_schema_history VALUES (5, 'dashboard', '2027-01-08T04:50:27.888372308Z', '452384119731352');
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (1, '0cd8d6cc-6ad7-4ced-beb5-6aeab2db792c', 'main', false, NULL, '2027-01-08 04:50:29.079966+00', '2027-01-09 04:50:29.079966+00', 0, NULL, '{}', '{}', '[]', false, NULL, 0);
INSERT INTO public.runs OVERRIDING SYSTEM VALUE VALUES (2, '61a7d491-765b-42f2-bfe8-7205734c90f6', 'main', false, NULL, '2027-01-08 04:50:32.426939+00', '2027-01-09 04:50:32.426939+00', 0, NULL, '{}', '{}', '[]', false, NULL, 0);
INSERT INTO public.schedules VALUES ('nightly', '{"workloads":["kernel"],"cron":"0 2 * * *","time_zone":"UTC","track":"main","selector":{},"labels":{},"deadline":null,"budget":null,"time_budget":null,"priority":0,"paused":true}', true, '2027-01-09 02:00:00+00', NULL, NULL);
INSERT INTO public.searches VALUES ('01a2f3a2-4a61-73df-9a0e-d490017190f5', 1, 0, 'e374c899-e642-42ea-6aab-c509365213fc', 'd4dada77-80a6-b192-bcf6-7b780d046b33', '18745cab7aaa7f73', 'Linux 7.3.0-fc-v892', '{"stack": "Linux 7.3.0-fc-v892", "traits": {"arch": "x86_64", "backend": "host", "warp_size": 1, "compute_units": 2, "shared_memory": 0}}', 1, NULL, 200, 2, '{"COST":1000}', NULL, false, 0, 'shortlist', false, 'done', NULL, '2027-01-08 04:50:31.308312+00', NULL, 0.041794, 'a86c0852-da32-a763-59e4-2eec1763cdec', '{"width": 1, "commands": true, "selector": {}}', false);
INSERT INTO public.searches VALUES ('01a2f3a2-4a62-72ef-8bb6-70515e52680d', 1, 1, '3448b3f1-802e-8bfb-2726-9f014cded374', 'c3668e21-a225-2c8b-eba0-c30b4769b847', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', '{"stack": "opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2", "traits": {"arch": "x86_64", "backend": "opencl", "warp_size": 1, "compute_units": 2, "shared_memory": 524288}}', 1, NULL, 200, 3, '{"BLOCK":4}', NULL, false, 0, 'shortlist', false, 'done', NULL, '2027-01-08 04:50:32.29583+00', NULL, 2.081696, '2b4012dd-41b6-40f5-b4b5-5b5a787da394', NULL, false);
INSERT INTO public.searches VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', 2, 0, '467605d7-b003-5b80-3a0c-ad2376c108ad', '650cb8d5-a6df-7f02-7790-4ec06cc61cdd', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', '{"stack": "opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2", "traits": {"arch": "x86_64", "backend": "opencl", "warp_size": 1, "compute_units": 2, "shared_memory": 524288}}', 1, NULL, 200, 5, NULL, NULL, false, 0, 'tuning', false, 'running', NULL, NULL, NULL, 0, '2b4012dd-41b6-40f5-b4b5-5b5a787da394', NULL, false);
INSERT INTO public.segments VALUES ('1f95b7c8-1544-9ab8-0798-60419184283d', 'e374c899-e642-42ea-6aab-c509365213fc', 'b7c5013e-45e5-d669-8d3f-0e06117e063b', '41756dd2-e109-3625-fbaf-7b73b7cefab7', '18745cab7aaa7f73', 'Linux 7.3.0-fc-v892', false, '');
INSERT INTO public.segments VALUES ('b699eea8-83f5-89e7-a05e-a33938faeccf', 'e374c899-e642-42ea-6aab-c509365213fc', '32ca49c6-04d2-f7c6-9254-4df029416fec', '41756dd2-e109-3625-fbaf-7b73b7cefab7', '18745cab7aaa7f73', 'Linux 7.3.0-fc-v892', false, '');
INSERT INTO public.segments VALUES ('838aaa5c-7970-5769-39ca-134b5b3e009b', '3448b3f1-802e-8bfb-2726-9f014cded374', '10af43d8-80fa-9011-fd0f-ce7e6d60e4f9', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', false, '');
INSERT INTO public.segments VALUES ('d9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a', '3448b3f1-802e-8bfb-2726-9f014cded374', '72661b37-bffe-4603-d927-f2294651f600', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', false, '');
INSERT INTO public.segments VALUES ('bb5f17c2-c452-45e2-4fc9-f211670b3d88', '3448b3f1-802e-8bfb-2726-9f014cded374', '40fa8ca4-49bb-11f6-433d-6eea86e179bb', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', false, '');
INSERT INTO public.segments VALUES ('0f94166f-48f2-cf54-2402-bb97bc75133d', 'e374c899-e642-42ea-6aab-c509365213fc', 'b7c5013e-45e5-d669-8d3f-0e06117e063b', '41756dd2-e109-3625-fbaf-7b73b7cefab7', '18745cab7aaa7f73', 'Linux 7.3.0-fc-v892', false, 'traced');
INSERT INTO public.segments VALUES ('91f937fd-c504-e192-ea11-8acbf534f4f0', '20175aa3-687f-4005-7e2d-60e5db7fa180', '484a9ee3-7b9e-beb1-4702-bcb11e59a064', '0d7f09b4-f9ee-50dd-1179-33b98845aac9', '', '', true, '');
INSERT INTO public.segments VALUES ('96c1b5a6-d420-b145-2e2b-7d38882f3735', '467605d7-b003-5b80-3a0c-ad2376c108ad', '12c98425-2704-385e-ba2e-7a04bc8730df', '1cd3b5c9-e8b3-dcb9-0cb6-985f7d34667c', 'aa68bf2e7ebdd547', 'opencl 3.0 PoCL 3.1+debian, driver 3.1+debian, LLVM 15.0.6, method 2', false, '');
INSERT INTO public.summaries VALUES ('bb5f17c2-c452-45e2-4fc9-f211670b3d88', '2027-01-08 04:50:31.199137+00', 'wrong_result', NULL, NULL, '0106dc85-058c-1e19-693c-792eb5017437');
INSERT INTO public.summaries VALUES ('0f94166f-48f2-cf54-2402-bb97bc75133d', '2027-01-08 04:50:31.262364+00', 'ok', 1000, '{1000}', 'fd24d4fd-face-1498-1921-cb87f890923d');
INSERT INTO public.summaries VALUES ('b699eea8-83f5-89e7-a05e-a33938faeccf', '2027-01-08 04:50:31.234719+00', 'ok', 2000, '{2000}', 'fd24d4fd-face-1498-1921-cb87f890923d');
INSERT INTO public.summaries VALUES ('1f95b7c8-1544-9ab8-0798-60419184283d', '2027-01-08 04:50:31.261626+00', 'ok', 1000, '{1000}', 'fd24d4fd-face-1498-1921-cb87f890923d');
INSERT INTO public.summaries VALUES ('838aaa5c-7970-5769-39ca-134b5b3e009b', '2027-01-08 04:50:32.276909+00', 'ok', 1511, '{1511}', '0106dc85-058c-1e19-693c-792eb5017437');
INSERT INTO public.summaries VALUES ('d9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a', '2027-01-08 04:50:32.275642+00', 'ok', 1315, '{1315}', '0106dc85-058c-1e19-693c-792eb5017437');
INSERT INTO public.summaries VALUES ('91f937fd-c504-e192-ea11-8acbf534f4f0', '2026-12-20 02:00:00+00', 'ok', 11005, '{11005}', NULL);
INSERT INTO public.tallies VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', 6);
INSERT INTO public.tallies VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', 5);
INSERT INTO public.tallies VALUES ('8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', 20);
INSERT INTO public.tokens VALUES ('aedfb571c8f8ad41b5286f170ab211d30bcfcdb02e911bbba1da8dafbd8a9ea8', 'reader', '2027-01-08 04:50:32.361025+00', '{read}');
INSERT INTO public.tracks VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', 'command', 'main', 'd4dada77-80a6-b192-bcf6-7b780d046b33');
INSERT INTO public.tracks VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', 'kernel', 'main', 'c3668e21-a225-2c8b-eba0-c30b4769b847');
INSERT INTO public.tracks VALUES ('8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', 'pushed', 'main', NULL);
INSERT INTO public.tracks VALUES ('d3f62572-c042-9dbe-0855-c27d67f46e2b', 'interrupted', 'main', '650cb8d5-a6df-7f02-7790-4ec06cc61cdd');
INSERT INTO public.trials VALUES ('01a2f3a2-4a61-73df-9a0e-d490017190f5', 'b7c5013e-45e5-d669-8d3f-0e06117e063b', '{0}', false, false, 0, '01a2f3a2-4a90-7183-b538-403c60e65c93', 'ok', 1000, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-4a61-73df-9a0e-d490017190f5', '32ca49c6-04d2-f7c6-9254-4df029416fec', '{1}', false, false, 0, '01a2f3a2-4a99-71ad-8f00-da03d1bf014f', 'ok', 2000, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-4a62-72ef-8bb6-70515e52680d', '10af43d8-80fa-9011-fd0f-ce7e6d60e4f9', '{0}', false, false, 0, '01a2f3a2-51a9-729f-a492-6560c53a4098', 'ok', 1834, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-4a62-72ef-8bb6-70515e52680d', '72661b37-bffe-4603-d927-f2294651f600', '{1}', false, false, 0, '01a2f3a2-5232-75b6-93e0-72f5799a3151', 'ok', 1427, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-4a62-72ef-8bb6-70515e52680d', '40fa8ca4-49bb-11f6-433d-6eea86e179bb', '{2}', false, false, 0, '01a2f3a2-529f-769e-99a5-aa044143fda6', 'wrong_result', NULL, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', '40ea586e-78d9-ab96-5f24-387eb12fa691', '{0}', false, false, 0, NULL, NULL, NULL, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', '10af43d8-80fa-9011-fd0f-ce7e6d60e4f9', '{2}', false, false, 0, NULL, NULL, NULL, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', '72661b37-bffe-4603-d927-f2294651f600', '{3}', false, false, 0, NULL, NULL, NULL, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', '8c479a7c-4e0b-3a67-c4b9-f9da862e9488', '{4}', false, false, 0, NULL, NULL, NULL, false, false);
INSERT INTO public.trials VALUES ('01a2f3a2-576d-7226-9100-1b6e470038d3', '12c98425-2704-385e-ba2e-7a04bc8730df', '{1}', false, false, 0, '01a2f3a2-5a6e-7705-addc-c3ef864dd9a4', 'ok', 1082, false, false);
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{1f95b7c8-1544-9ab8-0798-60419184283d}', '2027-01-08 04:50:29.13689+00', '2027-01-08 04:50:29.17126+00');
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{b699eea8-83f5-89e7-a05e-a33938faeccf}', '2027-01-08 04:50:29.145757+00', '2027-01-08 04:50:29.17126+00');
INSERT INTO public.unwatched VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{838aaa5c-7970-5769-39ca-134b5b3e009b}', '2027-01-08 04:50:30.953307+00', '2027-01-08 04:50:31.215467+00');
INSERT INTO public.unwatched VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{d9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a}', '2027-01-08 04:50:31.09044+00', '2027-01-08 04:50:31.215467+00');
INSERT INTO public.unwatched VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{bb5f17c2-c452-45e2-4fc9-f211670b3d88}', '2027-01-08 04:50:31.199137+00', '2027-01-08 04:50:31.215467+00');
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{1f95b7c8-1544-9ab8-0798-60419184283d}', '2027-01-08 04:50:31.233806+00', '2027-01-08 04:50:31.283059+00');
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{b699eea8-83f5-89e7-a05e-a33938faeccf}', '2027-01-08 04:50:31.234719+00', '2027-01-08 04:50:31.283059+00');
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{1f95b7c8-1544-9ab8-0798-60419184283d}', '2027-01-08 04:50:31.261626+00', '2027-01-08 04:50:31.283059+00');
INSERT INTO public.unwatched VALUES ('78750171-b0d2-5adc-7c65-e5e936cca9e1', '{0f94166f-48f2-cf54-2402-bb97bc75133d}', '2027-01-08 04:50:31.262364+00', '2027-01-08 04:50:31.283059+00');
INSERT INTO public.unwatched VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{d9b3841a-a1bf-e4d8-e52a-1f73e06c9f3a}', '2027-01-08 04:50:32.275642+00', '2027-01-08 04:50:32.284641+00');
INSERT INTO public.unwatched VALUES ('e63c7513-c4e8-a7d8-12a1-0fa7025196c1', '{838aaa5c-7970-5769-39ca-134b5b3e009b}', '2027-01-08 04:50:32.276909+00', '2027-01-08 04:50:32.284641+00');
INSERT INTO public.watches VALUES ('38af8613-207d-ed6c-95db-b8b5de269907', '8b75ff80-a7d5-2656-cc18-f4fd9b69aaab', '20175aa3-687f-4005-7e2d-60e5db7fa180', '484a9ee3-7b9e-beb1-4702-bcb11e59a064', '2026-12-19 14:00:00+00', '\x80e0aef7a00101100d7f09b4f9ee50dd117933b98845aac91380a0b6a49ce2b0066c601341b2ff0380a0f181a0e7b006c85e1341b2ff0380a0acdfa3ecb006a6611341b2ff0380a0e7bca7f1b00603601341b2ff0380a0a29aabf6b006605e1341b2ff0380a0ddf7aefbb0063d611341b2ff0380a098d5b280b1069a5f1341b2ff0380a0d3b2b685b106f75d1341b2ff0380a08e90ba8ab106d4601341b2ff0380a0c9edbd8fb106315f1341b2ff0380a084cbc194b1068e5d1341b2ff0380a0bfa8c599b1066c601341b2ff0380a0fa85c99eb10610e51441b2ff0380a0b5e3cca3b106abe71441b2ff0380a0f0c0d0a8b1062ee61441b2ff0380a0ab9ed4adb106b0e41441b2ff0380a0e6fbd7b2b1064be71441b2ff0380a0a1d9dbb7b106cee51441b2ff0380a0dcb6dfbcb10651e41441b2ff0380c0cb8ea89db1060100000100100d7f09b4f9ee50dd117933b98845aac980a0fa85c99eb10680a0f0c0d0a8b10680aaaaaa226ab83f00', '{91f937fd-c504-e192-ea11-8acbf534f4f0}', '{}', '{}', '{}', '{}');
SELECT pg_catalog.setval('public.findings_id_seq', 1, true);
SELECT pg_catalog.setval('public.pick_changes_id_seq', 3, true);
SELECT pg_catalog.setval('public.runs_id_seq', 2, true);
ALTER TABLE ONLY public.agents
    ADD CONSTRAINT agents_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.cells
    ADD CONSTRAINT cells_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.definitions
    ADD CONSTRAINT definitions_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.demands
    ADD CONSTRAINT demands_pkey PRIMARY KEY (demand);
ALTER TABLE ONLY public.descriptors
    ADD CONSTRAINT descriptors_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.device_gaps
    ADD CONSTRAINT device_gaps_pkey PRIMARY KEY (track_id, device_id);
ALTER TABLE ONLY public.devices
    ADD CONSTRAINT devices_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.downfalls
    ADD CONSTRAINT downfalls_pkey PRIMARY KEY (job_id);
ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.findings
    ADD CONSTRAINT findings_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.measurements
    ADD CONSTRAINT measurements_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.overheads
    ADD CONSTRAINT overheads_pkey PRIMARY KEY (measurement_id);
ALTER TABLE ONLY public.pick_changes
    ADD CONSTRAINT pick_changes_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.picks
    ADD CONSTRAINT picks_pkey PRIMARY KEY (cell_id, stack);
ALTER TABLE ONLY public.refinery_schema_history
    ADD CONSTRAINT refinery_schema_history_pkey PRIMARY KEY (version);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.runs
    ADD CONSTRAINT runs_submission_id_key UNIQUE (submission_id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_pkey PRIMARY KEY (name);
ALTER TABLE ONLY public.searches
    ADD CONSTRAINT searches_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.segments
    ADD CONSTRAINT segments_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.summaries
    ADD CONSTRAINT summaries_pkey PRIMARY KEY (segment_id);
ALTER TABLE ONLY public.tallies
    ADD CONSTRAINT tallies_pkey PRIMARY KEY (track_id);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_name_key UNIQUE (name);
ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (hash);
ALTER TABLE ONLY public.tracks
    ADD CONSTRAINT tracks_pkey PRIMARY KEY (id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_pkey PRIMARY KEY (search_id, descriptor_id);
ALTER TABLE ONLY public.watches
    ADD CONSTRAINT watches_pkey PRIMARY KEY (id);
CREATE INDEX cells_track_id_idx ON public.cells USING btree (track_id);
CREATE INDEX devices_class_idx ON public.devices USING btree (class);
CREATE INDEX downfalls_cell_id_idx ON public.downfalls USING btree (cell_id);
CREATE INDEX findings_track_id_detected_at_idx ON public.findings USING btree (track_id, detected_at);
CREATE INDEX findings_watch_id_idx ON public.findings USING btree (watch_id);
CREATE INDEX jobs_agent_id_idx ON public.jobs USING btree (agent_id) WHERE (state = 'leased'::text);
CREATE INDEX jobs_queue_run_id_position_id_idx ON public.jobs USING btree (queue, run_id, "position", id) WHERE (state = 'queued'::text);
CREATE INDEX jobs_run_id_leased_at_idx ON public.jobs USING btree (run_id, leased_at);
CREATE INDEX jobs_search_id_idx ON public.jobs USING btree (search_id) WHERE (state = ANY (ARRAY['queued'::text, 'leased'::text]));
CREATE INDEX jobs_search_id_kind_idx ON public.jobs USING btree (search_id, kind);
CREATE INDEX measurements_job_id_idx ON public.measurements USING btree (job_id) WHERE (purpose <> 'search'::public.purpose);
CREATE INDEX measurements_labels_idx ON public.measurements USING gin (labels jsonb_path_ops) WHERE (labels IS NOT NULL);
CREATE INDEX measurements_run_id_idx ON public.measurements USING btree (run_id) WHERE ((run_id IS NOT NULL) AND (status <> 'ok'::public.status));
CREATE INDEX measurements_segment_id_idx ON public.measurements USING btree (segment_id) WHERE (status = ANY (ARRAY['wrong_result'::public.status, 'crashed'::public.status]));
CREATE INDEX measurements_segment_id_measured_at_idx ON public.measurements USING btree (segment_id, measured_at);
CREATE INDEX outdated_track_id_idx ON public.outdated USING btree (track_id);
CREATE INDEX overheads_track_id_run_id_idx ON public.overheads USING btree (track_id, run_id);
CREATE INDEX pick_changes_track_id_id_idx ON public.pick_changes USING btree (track_id, id);
CREATE INDEX runs_announce_at_idx ON public.runs USING btree (announce_at) WHERE (announce_at IS NOT NULL);
CREATE INDEX runs_id_idx ON public.runs USING btree (id) WHERE unreviewed;
CREATE INDEX searches_cell_id_id_idx ON public.searches USING btree (cell_id, id) WHERE ((stand_in IS NOT NULL) OR divided);
CREATE INDEX searches_cell_id_idx ON public.searches USING btree (cell_id);
CREATE INDEX searches_cell_id_idx1 ON public.searches USING btree (cell_id) WHERE (stage <> 'checking'::text);
CREATE INDEX searches_run_id_position_idx ON public.searches USING btree (run_id, "position");
CREATE INDEX searches_run_id_position_idx1 ON public.searches USING btree (run_id, "position") WHERE (state = 'running'::public.state);
CREATE INDEX segments_cell_id_descriptor_id_idx ON public.segments USING btree (cell_id, descriptor_id);
CREATE INDEX segments_cell_id_idx ON public.segments USING btree (cell_id) WHERE (variant <> ''::text);
CREATE INDEX tracks_workload_idx ON public.tracks USING btree (workload);
CREATE INDEX unwatched_track_id_idx ON public.unwatched USING btree (track_id);
CREATE INDEX watches_cell_id_idx ON public.watches USING btree (cell_id) WHERE (suspects <> '{}'::uuid[]);
CREATE INDEX watches_track_id_idx ON public.watches USING btree (track_id) WHERE (failing <> '{}'::uuid[]);
CREATE INDEX watches_track_id_idx1 ON public.watches USING btree (track_id) WHERE (compared <> '{}'::uuid[]);
ALTER TABLE ONLY public.cells
    ADD CONSTRAINT cells_track_id_fkey FOREIGN KEY (track_id) REFERENCES public.tracks(id);
ALTER TABLE ONLY public.downfalls
    ADD CONSTRAINT downfalls_job_id_fkey FOREIGN KEY (job_id) REFERENCES public.jobs(id);
ALTER TABLE ONLY public.jobs
    ADD CONSTRAINT jobs_search_id_fkey FOREIGN KEY (search_id) REFERENCES public.searches(id);
ALTER TABLE ONLY public.schedules
    ADD CONSTRAINT schedules_last_run_fkey FOREIGN KEY (last_run) REFERENCES public.runs(id);
ALTER TABLE ONLY public.searches
    ADD CONSTRAINT searches_cell_id_fkey FOREIGN KEY (cell_id) REFERENCES public.cells(id);
ALTER TABLE ONLY public.searches
    ADD CONSTRAINT searches_definition_id_fkey FOREIGN KEY (definition_id) REFERENCES public.definitions(id);
ALTER TABLE ONLY public.searches
    ADD CONSTRAINT searches_run_id_fkey FOREIGN KEY (run_id) REFERENCES public.runs(id);
ALTER TABLE ONLY public.tracks
    ADD CONSTRAINT tracks_definition_id_fkey FOREIGN KEY (definition_id) REFERENCES public.definitions(id);
ALTER TABLE ONLY public.trials
    ADD CONSTRAINT trials_search_id_fkey FOREIGN KEY (search_id) REFERENCES public.searches(id);
