//! This module tests roles, worker isolation, TLS and request limits.

use std::{
    fs,
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    process::Command,
};

use nix::{sys::signal::Signal, unistd::geteuid};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::{
    api::build_record,
    harness::{ADMIN_TOKEN, Fleet, Machine, Process, wait_until},
};

fn create_token(fleet: &Fleet, role: &str) -> String {
    fleet
        .machine
        .run_command(&format!("token create my-{role} --role {role}"))
        .assert_exit_code(0)
        .get_text()
        .trim()
        .into()
}

#[test]
fn each_role_can_access_only_its_routes_until_its_token_is_revoked() {
    let fleet = Fleet::start("");
    let id = Uuid::nil();
    let empty_body = json!({});
    let origin =
        json!({"origin": {"run": 1, "search": id, "job": id, "purpose": "final", "check": "verified", "terms": id}});
    let [push_without_origin, push_with_origin] =
        [json!({}), origin].map(|overrides| json!({"measurements": [build_record("w", 0, "n", 5, overrides)]}));
    let routes: [(&str, Option<&Value>, &str); _] = [
        ("devices", None, "read submit"),
        ("workloads/w/best", None, "read submit"),
        ("runs", None, "read submit"),
        ("measurements", Some(&push_without_origin), "push agent"),
        ("measurements", Some(&push_with_origin), "agent"),
        ("runs", Some(&empty_body), "submit"),
        ("runs/1/cancel", Some(&empty_body), "submit"),
        ("files/missing", Some(&empty_body), "submit"),
        (&format!("definitions/{id}"), None, "agent submit"),
        (&format!("agents/{id}/lease"), Some(&empty_body), "agent"),
        (&format!("jobs/{id}/end"), Some(&empty_body), "agent"),
        ("devices/drain", Some(&empty_body), ""),
        ("tokens", None, ""),
        ("tokens", Some(&empty_body), ""),
    ];
    for role in ["read", "push", "agent", "submit", "admin"] {
        let token = create_token(&fleet, role);
        for (path, body, allowed_roles) in routes {
            let status = fleet.send_request(&token, path, body).0;
            assert_eq!(
                status == 403,
                role != "admin" && !allowed_roles.contains(role),
                "{role} got {status} for {path}"
            );
            assert_ne!(status, 401);
            assert_eq!(fleet.send_request("wrong", path, body).0, 401);
        }
        let dump = fleet.machine.run_postgres_client("pg_dump", &[]);
        assert!(dump.contains(&format!("my-{role}")), "the dump has no row for the token `my-{role}`");
        assert!(!dump.contains(&token[3..]), "the dump contains the secret of the token `my-{role}`");
        fleet
            .machine
            .run_command(&format!("token create my-{role} --role read"))
            .assert_exit_code(1)
            .assert_output_contains("already");
        fleet.machine.run_json(&format!("token revoke my-{role}"));
        assert_eq!(fleet.send_request(&token, routes[0].0, None).0, 401);
    }
}

#[test]
fn worker_has_no_secrets_or_privileges_and_logs_contain_no_secrets() {
    let mut machine = Machine::new();
    machine.env.extend(
        [("BENCHFLEET_LOG", "trace"), ("CLOUD_KEY", "secret-value"), ("MINE", "1")]
            .map(|(name, value)| (name.into(), value.into())),
    );
    let mut fleet = Fleet::start_on(machine, "");
    fleet.machine.env.retain(|(name, _)| name != "BENCHFLEET_LOG");
    let token = create_token(&fleet, "agent");
    let mut command = fleet.machine.build_command("agent --data-dir a --worker-env MINE");
    let agent = Process::start(command.env("BENCHFLEET_TOKEN", &token).env("BENCHFLEET_LOG", "debug"));
    wait_until("the agent to be online", || fleet.call_api("devices", None)["devices"][0]["online"] == true);
    fleet.machine.write_square_workload(&["hang"], &[0]).replace_in_file("square.toml", "3s", "1h");
    fleet.machine.run_json("run square.toml --detach");

    let read_proc_file = |pid, file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let find_running_worker =
        || agent.find_children("worker").into_iter().find(|pid| read_proc_file(*pid, "maps").contains("square"));
    wait_until("a worker to load the kernel", || find_running_worker().is_some());
    let environment = read_proc_file(find_running_worker().unwrap(), "environ");
    let status = read_proc_file(find_running_worker().unwrap(), "status");
    assert!(environment.contains("MINE=1"));
    assert!(!environment.contains("secret-value"));
    assert!(!environment.contains("TOKEN"));
    let expected_uid = if geteuid().is_root() { 65533 } else { geteuid().as_raw() };
    assert!(status.contains(&format!("Uid:\t{expected_uid}\t{expected_uid}\t{expected_uid}")));
    assert!(status.contains("CapEff:\t0000000000000000"));
    assert_eq!(
        fs::metadata(format!("/proc/{}/environ", agent.id())).unwrap().uid(),
        0,
        "the agent's `environ` must be owned by root"
    );

    agent.send_signal(Signal::SIGTERM);
    let logs = agent.wait_for_exit().assert_exit_code(0).get_text() + &fleet.machine.read_file("coordinator.log");
    assert!(logs.contains("DEBUG"));
    assert!(!logs.contains(&token));
    assert!(!logs.contains(ADMIN_TOKEN));
}

fn generate_certificate(machine: &Machine, name: &str, extra_arguments: &str) {
    let arguments = format!(
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -keyout {name}.key -out {name}.pem {extra_arguments}"
    );
    Process::start(Command::new("openssl").args(arguments.split_whitespace()).current_dir(machine.get_path("")))
        .wait_for_exit()
        .assert_exit_code(0);
}

#[test]
fn database_and_api_connections_trust_only_the_configured_certificate_authority() {
    let machine = Machine::new();
    for name in ["ca", "other"] {
        generate_certificate(&machine, name, "");
    }
    let leaf_arguments =
        "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    generate_certificate(&machine, "server", leaf_arguments);

    // The test starts a TLS-only Postgres server on the data directory that a local command initialises.
    machine.run_json("workloads");
    wait_until("the embedded Postgres server to stop", || {
        !machine.get_path("data/postgres/data/postmaster.pid").exists()
    });
    let owner = fs::metadata(machine.get_path("data/postgres")).unwrap();
    chown(machine.get_path("server.key"), Some(owner.uid()), None).unwrap();
    machine.write_file("data/postgres/data/pg_hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let program = machine.read_file("data/postgres/data/postmaster.opts").split(' ').next().unwrap().to_string();
    let mut server = Command::new(program);
    server.arg("-D").arg(machine.get_path("data/postgres/data")).args([
        "-k",
        "",
        "-h",
        "127.0.0.1",
        "-l",
        "-p",
        &port.to_string(),
    ]);
    server
        .args([("cert", "pem"), ("key", "key")].map(|(kind, extension)| {
            format!("--ssl_{kind}_file={}.{extension}", machine.get_path("server").display())
        }));
    let _server = Process::start(server.uid(owner.uid()).gid(owner.gid()).current_dir("/"));
    let is_ready =
        || Command::new("pg_isready").args(["-qh", "127.0.0.1", "-p", &port.to_string()]).status().unwrap().success();
    wait_until("Postgres to accept connections", is_ready);

    let database_options =
        format!("--listen 127.0.0.1:0 --database-url postgres://benchfleet:secret-value@127.0.0.1:{port}/postgres");
    for (suffix, expected_message) in
        [("", "no encryption"), (" --database-ca other.pem", "UnknownIssuer"), ("?sslmode=require", "UnknownIssuer")]
    {
        assert!(
            !machine
                .run_command(&format!("coordinator {database_options}{suffix}"))
                .assert_exit_code(1)
                .assert_output_contains(expected_message)
                .get_text()
                .contains("secret-value")
        );
    }
    let options =
        format!("{database_options}?sslmode=verify-full&sslrootcert=ca.pem --tls-cert server.pem --tls-key server.key");
    let (_coordinator, url) = machine.start_coordinator(&options);
    machine.run_json(&format!("devices --coordinator {url} --ca-cert ca.pem"));
    machine
        .run_command(&format!("devices --coordinator {url} --ca-cert other.pem"))
        .assert_exit_code(1)
        .assert_output_contains("UnknownIssuer");
}

/// Sends request headers that declare `content_length` bytes, sends no body, and returns the connection.
fn send_request_headers(fleet: &Fleet, content_length: usize) -> TcpStream {
    let mut stream = TcpStream::connect(&fleet.url[7..]).unwrap();
    let headers = format!(
        "Host: h\r\nConnection: close\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: {content_length}"
    );
    write!(stream, "POST /api/v1/measurements HTTP/1.1\r\n{headers}\r\n\r\n").unwrap();
    stream
}

fn read_response(mut stream: TcpStream) -> String {
    let mut buffer = [0; 1000];
    let length = stream.read(&mut buffer).unwrap();
    String::from_utf8_lossy(&buffer[..length]).into()
}

#[test]
fn request_over_a_limit_is_rejected_with_the_field_name_and_overload_sets_retry_after() {
    let fleet = Fleet::start("");
    assert!(read_response(send_request_headers(&fleet, 65 << 20)).contains("413 Payload"));
    let too_many_params = Value::from_iter((0..1001).map(|index| (index.to_string(), index)));
    for (overrides, expected_message) in [
        (json!({"params": too_many_params}), "params: 1001 entries exceed the limit of 1000"),
        (json!({"labels": {"a": "x".repeat(2 << 20)}}), "labels: a string has 2097152 bytes; the limit is 1048576"),
    ] {
        let (status, problem) = fleet.send_request(
            ADMIN_TOKEN,
            "measurements",
            Some(&json!({"measurements": [build_record("w", 0, "n", 5, overrides)]})),
        );
        assert_eq!(status, 422);
        assert_eq!(problem["detail"], json!(format!("measurements[0].{expected_message}")));
    }

    // Only one of the two large requests fits in the memory budget. Small requests still succeed.
    let (sender, responses) = std::sync::mpsc::channel();
    for stream in [send_request_headers(&fleet, 60 << 20), send_request_headers(&fleet, 60 << 20)] {
        let sender = sender.clone();
        std::thread::spawn(move || sender.send(read_response(stream)));
    }
    fleet.call_api("devices", None);
    let first_response = responses.recv().unwrap();
    assert!(first_response.contains("503 Service"), "{first_response}");
    assert!(first_response.contains("retry-after: 1"), "{first_response}");
}
