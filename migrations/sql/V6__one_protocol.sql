-- Every agent has the coordinator's protocol, so every search has a demand. This one asks for nothing.
INSERT INTO demands (demand) VALUES ('{"selector": {}, "commands": false, "width": 1}') ON CONFLICT DO NOTHING;

UPDATE searches s SET demand = plain, queue = queue_of(device_class, target || plain, s.device_id, agent_id)
FROM cells c, runs r, CAST('{"selector": {}, "commands": false, "width": 1}' AS jsonb) plain
WHERE demand IS NULL AND c.id = cell_id AND r.id = run_id;
ALTER TABLE searches ALTER demand SET NOT NULL;

UPDATE jobs j SET queue = s.queue FROM searches s WHERE s.id = search_id AND j.state IN ('queued', 'leased');

CREATE OR REPLACE FUNCTION meets(a agents, d devices, demand jsonb) RETURNS boolean LANGUAGE sql STABLE AS $$
    SELECT (a.commands OR NOT (demand -> 'commands')::boolean)
        AND a.labels || jsonb_build_object('node', d.node, 'class', d.class) @> (demand -> 'selector')
        AND ((demand -> 'width')::integer <= 1 OR (demand -> 'width')::integer <= (
            SELECT count(*) FROM devices
            WHERE id = ANY(a.device_ids) AND class = d.class AND backends = d.backends AND (a.private OR hold IS NULL)))
$$;

-- The queues for this device alone come last.
CREATE OR REPLACE FUNCTION queues_of(a agents, d devices) RETURNS SETOF uuid LANGUAGE sql STABLE AS $$
    SELECT queue_of(d.class, value || demand, pinned, CASE WHEN a.private THEN a.id END)
    FROM jsonb_each(d.backends), unnest(ARRAY[NULL, d.id]) pinned, demands
    WHERE meets(a, d, demand) ORDER BY pinned NULLS FIRST
$$;

-- An agent of an earlier protocol must register again, and is then refused.
DELETE FROM agents WHERE protocol < 3;
ALTER TABLE agents DROP protocol;
