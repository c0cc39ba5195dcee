//! This module tests the dashboard. The ignored tests require Chromium, and `make test-browser` runs them.

use std::io::{BufRead, BufReader};

use itertools::Itertools;
use rand::{RngExt, SeedableRng, rngs::SmallRng};
use serde_json::json;

use crate::{
    api::{build_record, push_records},
    browser::Browser,
    harness::{ADMIN_TOKEN, Fleet, Machine, SLOW_DELAY, wait_until},
};

/// Pushes a week of measurements for 1,000 GPUs, and two months for eight of them. The data includes a parameter sweep,
/// a regression and three slow devices.
fn push_fleet_history(fleet: &Fleet) {
    let mut rng = SmallRng::seed_from_u64(1);
    let now = jiff::Timestamp::now();
    let slowdown_factors = (0..1000)
        .map(|gpu| {
            [(3, 1.07), (421, 1.15), (777, 1.05)]
                .iter()
                .find(|outlier| outlier.0 == gpu)
                .map_or(rng.random_range(0.985..1.02), |outlier| outlier.1)
        })
        .collect_vec();
    let mut build_gemm_record = |gpu: usize, night: i64, n: i64, [tile, unroll]: [i64; 2]| {
        let tuning_penalty =
            1.0 + 0.2 * ((tile * 16) as f64 / n as f64).log2().powi(2) + 0.1 * (unroll as f64 / 4.0).log2().abs();
        let base_time = (n * n) as f64
            * tuning_penalty
            * rng.random_range(0.99..1.01)
            * if gpu == 3 && night < -12 { 1.0 } else { slowdown_factors[gpu] };
        let kernel_times = [0.2, if night > -25 && gpu < 8 && n == 1024 { 0.88 } else { 0.8 }]
            .map(|fraction| (fraction * base_time) as i64);
        let class = if gpu < 8 {
            "MI250X"
        } else if gpu < 600 {
            "MI300X"
        } else {
            "H100"
        };
        let overrides = json!({
            "params": {"TILE": tile, "UNROLL": unroll}, "problem": {"n": n},
            "device": {"node": format!("gpu-{:03}", gpu / 8), "id": format!("GPU-{}", gpu % 8), "class": class},
            "measured_at": now + jiff::SignedDuration::from_hours(24 * night),
            "labels": {"revision": if night > -25 { "77b01de" } else { "4f2a9c1" }},
            "samples": [{"total_ns": kernel_times[0] + kernel_times[1], "kernel_ns": kernel_times}],
        });
        build_record("gemm", 0, "", 0, overrides)
    };
    let nightly =
        (0..1000).flat_map(|gpu| (if gpu < 8 { -60 } else { -6 }..0).map(move |night| (gpu, night, 1024, [64, 4])));
    let sweep = itertools::iproduct!([0, 8, 600], [256, 1024, 4096], [16, 32, 64, 128, 256], [1, 2, 4, 8]);
    let points = nightly.chain(sweep.map(|(gpu, n, tile, unroll)| (gpu, -1, n, [tile, unroll])));
    push_records(fleet, &points.map(|(gpu, night, n, params)| build_gemm_record(gpu, night, n, params)).collect_vec());
}

#[test]
#[ignore]
fn in_a_browser_every_page_shows_a_nightly_run() {
    let fleet = Fleet::start("");
    let browser = Browser::start();
    let machine = &fleet.machine;
    let _agent = fleet.start_agent("head --allow-commands");
    push_fleet_history(&fleet);
    let script = r#"[ -n "$TRACE" ] && sleep "$TRACE"; sleep 0.05; write_result '{"counters": {"calls": 2000}}'"#;
    let variants = "variant = [{ label = 'kernel trace', env.TRACE = '0.01' }, { label = 'API trace', revision = '4f2a9c1', env.TRACE = '0.03' }, { label = 'idle tool' }]";
    machine.write_command_workload(script, &format!("devices = 0\n{variants}"));
    machine.write_square_workload(&["none"], &[SLOW_DELAY]).run_json("run square.toml");
    machine
        .write_square_workload(
            &["none", "syntax", "last_wrong", "wild"],
            &[SLOW_DELAY / 50, SLOW_DELAY / 40, SLOW_DELAY / 20, SLOW_DELAY / 10, SLOW_DELAY],
        )
        .run_json("publish c.toml");
    machine.replace_in_file("square.toml", "or DELAY == 0", &format!("or DELAY == {SLOW_DELAY}"));
    machine.run_json("publish square.toml");
    machine.run_json("schedule add nightly square c --cron @yearly");
    machine.run_json("schedule start nightly");

    browser.open_url(&format!("{}/runs/2", fleet.url));
    browser.type_text("#token", "wrong");
    browser.click_and_wait("Sign in");
    browser.assert_page_and_save_screenshot("sign-in", &["That token is not known here"]);
    browser.type_text("#token", ADMIN_TOKEN);
    browser.click_and_wait("Sign in");
    assert_eq!(
        browser.evaluate_script("location.pathname + document.cookie"),
        "/runs/2",
        "sign-in must redirect to the requested path, and scripts must not see the cookie"
    );
    wait_until("the page to show the run as done", || browser.count_elements(".lead .done") == 1);
    browser.assert_page_and_save_screenshot("run", &["Failures, by cause", "fails_to_compile", "best so far"]);

    browser.click_and_wait("Last night");
    browser.assert_page_and_save_screenshot(
        "night",
        &["Run 2 of nightly", "4f2a9c1 → 77b01de", "gpu-052", "Changed picks (1)"],
    );
    browser.click_and_wait("gemm n=1024");
    browser.assert_page_and_save_screenshot("history", &["Finding ", "regression +", "Date (UTC)", "ms"]);
    browser.click_and_wait("Parameters");
    browser.assert_page_and_save_screenshot("parameters", &["TILE=64: best 100.0%", "UNROLL"]);
    browser.click_and_wait("Portfolio");
    browser.assert_page_and_save_screenshot("portfolio", &["100.0% with TILE="]);
    browser.click_and_wait("Picks");
    browser.assert_page_and_save_screenshot("picks", &["H100", "TILE=256 UNROLL=4", "kernel 1: "]);
    browser.click_and_wait("Fleet");
    browser.assert_page_and_save_screenshot("fleet", &["MI300X × 592"]);
    assert_eq!(browser.count_elements(".heat i"), 1002);
    assert_eq!(browser.count_elements(".heat .slow"), 2);
    assert_eq!(browser.count_elements(".heat .slowest"), 1);
    let get_background_color =
        || browser.evaluate_script("getComputedStyle(document.body).backgroundColor").as_str().unwrap().to_owned();
    let light_background = get_background_color();
    browser.click_and_wait("Dark");
    assert_ne!(get_background_color(), light_background);
    browser.assert_page_and_save_screenshot("fleet-dark", &["MI300X × 592"]);
    browser.click_and_wait("gpu-052");
    browser.assert_page_and_save_screenshot("node", &["slow device"]);
    for (path, screenshot_name, expected_text) in [
        ("workloads/c/overhead", "overhead", "API trace for - on head: +"),
        ("findings", "findings", "regression"),
        ("workloads", "workloads", "gemm"),
        ("runs", "runs", "c, square"),
    ] {
        browser.open_url(&format!("{}/{path}", fleet.url));
        browser.assert_page_and_save_screenshot(screenshot_name, &[expected_text]);
    }
    browser.click_and_wait("Sign out");
    browser.assert_page_and_save_screenshot("signed-out", &["Sign in"]);
}

#[test]
#[ignore]
fn in_a_browser_local_dashboard_opens_signed_in_and_names_are_escaped() {
    let machine = Machine::new();
    let browser = Browser::start();
    let mut dashboard = machine.spawn_command("dashboard --no-browser");
    let sign_in_url = BufReader::new(dashboard.get_stdout())
        .lines()
        .map_while(Result::ok)
        .find(|line| line.starts_with("http"))
        .unwrap();
    browser.open_url(&sign_in_url);
    browser.assert_page_and_save_screenshot("empty", &["Nothing has run yet", "benchfleet schedule add"]);
    for (section, expected_hint) in [
        ("Findings", "benchfleet schedule"),
        ("Fleet", "benchfleet agent"),
        ("Workloads", "benchfleet import"),
        ("Runs", "benchfleet run"),
    ] {
        browser.click_and_wait(section);
        assert!(browser.get_page_text().contains(expected_hint));
    }

    let fleet = Fleet::start_on(machine, "");
    let name = "\"><b>/?&#</svg>";
    let build_markup_record = |value: &str| {
        let device = json!({"node": name, "id": name, "class": name});
        build_record(name, 0, "", 5, json!({"params": {name: value}, "problem": {name: name}, "device": device}))
    };
    push_records(&fleet, &[build_markup_record(name), build_markup_record("x")]);
    for label in ["Fleet", "</svg>", "Workloads", "</svg>", "Portfolio", "Parameters", "History", "Overhead"] {
        browser.click_and_wait(label);
        assert!(browser.get_page_text().contains(name), "{label}");
        assert_eq!(browser.count_elements("b"), 0, "{label}");
    }
    browser.open_url(&sign_in_url);
    assert!(browser.get_page_text().contains("That link has been used"));
}

#[test]
fn session_authorizes_only_pages_and_expires_with_its_token() {
    let fleet = Fleet::start("");
    let http_client = reqwest::blocking::Client::builder()
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .tls_certs_only([])
        .build()
        .unwrap();
    let sign_in = |role: &str, site: &str| {
        let token = fleet.machine.run_json(&format!("token create {role}{site} --role {role}"))["token"].take();
        let request = http_client
            .post(format!("{}/sign-in", fleet.url))
            .header("content-type", "application/x-www-form-urlencoded");
        let request = request.header("sec-fetch-site", site).header("x-forwarded-proto", "https");
        request.body(format!("token={}&next=//elsewhere", token.as_str().unwrap())).send().unwrap()
    };
    assert_eq!(sign_in("push", "same-origin").status(), 401);
    assert_eq!(sign_in("read", "cross-site").status(), 403);
    let response = sign_in("admin", "same-origin");
    let cookie = response.headers()["set-cookie"].to_str().unwrap();
    assert_eq!(response.headers()["location"], "/", "{cookie}");
    assert!(cookie.contains("HttpOnly; SameSite=Lax; Secure"), "{cookie}");
    let get_page = |path: &str| {
        http_client
            .get(format!("{}{path}", fleet.url))
            .header("cookie", cookie.split(';').next().unwrap())
            .send()
            .unwrap()
    };
    assert_eq!(get_page("/").status(), 200);
    assert_eq!(get_page("/runs/9").status(), 404);
    assert_eq!(get_page("/api/v1/tokens").status(), 401);
    assert!(get_page("/").headers()["content-security-policy"].to_str().unwrap().starts_with("default-src 'none'"));
    fleet.machine.run_json("token revoke adminsame-origin");
    assert_eq!(get_page("/").status(), 401);
}
