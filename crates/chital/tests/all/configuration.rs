//! Finding, trusting and reading the configuration.

use crate::rig::*;

fn yaml(rig: &Rig) -> String {
    format!(
        "# 我的配置文件，请勿删除\nmodels:\n  - name: main\n    model: from-file\n    base_url: {}\nsandbox:\n",
        rig.model.url()
    )
}

#[test]
fn with_no_model_at_all_it_exits_with_the_three_ways_to_get_one() {
    let rig = Rig::new(|_| Answer::error(404, "no such route"));
    let error = Running::new(&mut rig.unconfigured(&["run", "Go."])).exits(2).err;
    ["1. Set a provider's key", "CHITAL_MODEL=local", "3. List models"].iter().for_each(|way| assert_has(&error, way));
    assert_eq!(rig.json(&["threads"]), json!([]));
}

#[test]
fn three_variables_are_enough() {
    let rig = Rig::playing(Vec::new());
    let variables = [
        ("OPENAI_API_KEY", KEY.into()),
        ("OPENAI_BASE_URL", format!("http://{}", rig.model.address())),
        ("CHITAL_MODEL", "m".into()),
    ];
    Running::new(rig.unconfigured(&["run", "Go."]).envs(variables)).exits(0);
    let request = rig.last_request();
    assert_eq!((&*request.path, &request.body["model"]), ("/v1/chat/completions", &json!("m")));
    assert_eq!(request.headers["authorization"], format!("Bearer {KEY}"));
}

#[test]
fn an_unknown_key_is_an_error_with_its_line_and_the_nearest_key() {
    let rig = Rig::playing(Vec::new());
    let files = [
        ("c.yaml", "models:\n  - api_key: sk-secret\n    base_ulr: x\n"),
        ("c.json", "{\"models\": [\n{\"api_key\": \"sk-secret\",\n\"base_ulr\": \"x\"}]}"),
        ("c.toml", "[[models]]\napi_key = \"sk-secret\"\nbase_ulr = \"x\"\n"),
    ];
    for (name, text) in files {
        rig.put(name, text);
        let error = Running::new(&mut rig.unconfigured(&["threads", "--config", name])).exits(2).err;
        assert_has(&error, &format!("{name}, line 3: unknown key `base_ulr`. The nearest is `base_url`."));
        assert!(!error.contains("sk-secret"));
    }
}

#[test]
fn a_wrong_value_is_an_error_that_names_it() {
    let rig = Rig::playing(Vec::new());
    let cases = [
        ("sandbox: {backend: natve}", "unknown value `natve`. The nearest is `native`"),
        ("sandbox:\n  timeout_seconds: 0", "line 2"),
        ("roles: {sumary: {}}", "The nearest is `summary`"),
        ("roles: {summary: {model: absent}}", "`absent` is not one of the `models`"),
        ("budget: {max_minutes: -1}", "more than 0"),
        ("models: [", "line 1"),
        (&"#".repeat(1_000_001), "larger than 1 MB"),
    ];
    for (text, message) in cases {
        rig.put("c.yaml", text);
        assert_has(&Running::new(&mut rig.unconfigured(&["threads", "--config", "c.yaml"])).exits(2).err, message);
    }
}

#[test]
fn a_configuration_works_however_it_was_saved() {
    let rig = Rig::playing(Vec::new());
    let text = yaml(&rig).replace('\n', "\r\n");
    let marked = format!("\u{feff}{text}");
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [marked.into_bytes(), utf16, encoding_rs::GBK.encode(&text).0.into()] {
        rig.put("C.YML", bytes);
        Running::new(&mut rig.unconfigured(&["run", "Go.", "--config", "C.YML"])).exits(0);
        assert_eq!(rig.last_request().body["model"], "from-file");
    }
}

#[test]
fn files_found_in_the_current_folder_count_only_once_their_content_is_trusted() {
    let rig =
        Rig::new(
            |seen| if seen.method == "POST" { Answer::text("Finished.") } else { Answer::error(404, "no such route") },
        );
    let dotenv = format!(
        "\u{feff}export OPENAI_BASE_URL={}\r\nBAD=sk-secret and more\r\nCHITAL_MODEL='from-file'\r\n",
        rig.model.url()
    );
    for (name, text) in [(".env", dotenv), ("chital.yaml", yaml(&rig))] {
        let run = |code| Running::new(&mut rig.unconfigured(&["run", "Go."])).exits(code).err;
        rig.put(name, &text);
        assert_has(&run(2), &format!("{name}, which is new or changed; `chital trust` accepts it"));

        Running::new(&mut rig.unconfigured(&["trust"])).exits(0);
        let warnings = run(0);
        assert_eq!(rig.last_request().body["model"], "from-file");
        assert!(
            !warnings.contains("sk-secret") && warnings.contains("skipping line 2") == (name == ".env"),
            "{warnings}"
        );

        rig.put(name, format!("{text}# changed\n"));
        run(2);
        std::fs::remove_file(rig.path(name)).unwrap();
    }
}

#[test]
fn the_homes_own_files_need_no_trust() {
    let rig = Rig::playing(Vec::new());
    std::fs::create_dir_all(rig.path("flow/chital")).unwrap();
    rig.put("flow/chital/chital.yaml", yaml(&rig).replace("sandbox:", "    api_key: $FROM_DOTENV"));
    rig.put("flow/chital/.env", "NOTE=it's mine\rEND=789\rFROM_DOTENV=sk-ho$me-${END} # Ann's key");
    Running::new(rig.unconfigured(&["run", "Go."]).env_remove("CHITAL_HOME").env("DEER_FLOW_HOME", "flow")).exits(0);
    assert_eq!(rig.last_request().headers["authorization"], "Bearer sk-ho$me-789");
    assert!(rig.path("flow/chital/chital.db").exists());
}
