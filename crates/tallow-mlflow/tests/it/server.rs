//! A stand-in for MLflow's server, with its refusals, and faults on request. The conformance test
//! holds the same code against the real one.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex, MutexGuard};
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};
use tallow_mlflow::{Client, ClientConfig};

#[derive(Clone, Debug)]
pub enum Fault {
    /// Answers with this status, these headers and this body, and does nothing.
    Answer(u16, String, String),
    /// Does the work, and closes without an answer.
    DropReply,
    /// Never answers, and does nothing.
    Hang,
    /// Closes without an answer, and does the work only at the next `runs/update`.
    Late,
}

impl Fault {
    pub fn status(status: u16) -> Self {
        Self::Answer(status, "Retry-After: 0\r\n".into(), String::new())
    }

    pub fn bad_request() -> Self {
        Self::Answer(400, String::new(), json!({"error_code": "BAD_REQUEST"}).to_string())
    }
}

#[derive(Clone, Debug, Default)]
pub struct StoredRun {
    pub status: String,
    pub is_deleted: bool,
    pub metrics: Vec<Value>,
    pub params: BTreeMap<String, String>,
    pub tags: BTreeMap<String, String>,
}

#[derive(Default)]
pub struct State {
    pub experiments: Vec<String>,
    pub runs: Vec<StoredRun>,
    pub artifacts: BTreeMap<String, Vec<u8>>,
    /// One for each of the next requests, and after those, `always`.
    pub faults: VecDeque<Option<Fault>>,
    pub always: Option<Fault>,
    /// For the requests whose target or body holds this text.
    pub only_for: Option<(&'static str, Fault)>,
    /// It keeps a repeated point twice, and breaks off at `loss/aux`, since `loss` is a file.
    pub is_file_store: bool,
    /// How long a creation takes before it is done, so that two can overlap.
    pub creation_takes: Duration,
    /// The head of each request so far.
    pub requests: Vec<String>,
    late: Vec<(String, Vec<u8>)>,
}

pub struct Server {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

impl Server {
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    pub fn with_tls(tls: Option<Arc<rustls::ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = server.state.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                let tls = tls.clone();
                thread::spawn(move || match tls {
                    Some(tls) => serve(
                        rustls::StreamOwned::new(
                            rustls::ServerConnection::new(tls).unwrap(),
                            stream,
                        ),
                        &state,
                    ),
                    None => serve(stream, &state),
                });
            }
        });
        server
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn uri(&self) -> String {
        format!("http://127.0.0.1:{}", self.port)
    }

    pub fn client(&self) -> Client {
        Client::with_config(&self.uri(), quick()).unwrap()
    }

    /// A client for tests in which the server hangs.
    pub fn impatient_client(&self) -> Client {
        let mut config = quick();
        config.timeout = Duration::from_secs(1);
        Client::with_config(&self.uri(), config).unwrap()
    }

    /// The one run that is not deleted.
    pub fn only_run(&self) -> StoredRun {
        let runs: Vec<_> =
            self.state().runs.iter().filter(|run| !run.is_deleted).cloned().collect();
        let [run] = runs.try_into().unwrap();
        run
    }
}

pub fn quick() -> ClientConfig {
    let mut config = ClientConfig::default();
    config.backoff = Duration::from_millis(1);
    config.retries = 4;
    config
}

fn serve(stream: impl Read + Write, state: &Mutex<State>) -> Option<()> {
    let mut stream = BufReader::new(stream);
    let mut head = String::new();
    while stream.read_line(&mut head).ok()? > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body).ok()?;
    let target = head.split(' ').nth(1)?.split_once("/api/2.0/")?.1.to_owned();

    if target.ends_with("runs/create") {
        let time = state.lock().unwrap().creation_takes;
        thread::sleep(time);
    }
    let mut state = state.lock().unwrap();
    state.requests.push(head);
    let is_meant = |(text, _): &(&str, _)| {
        target.contains(text) || String::from_utf8_lossy(&body).contains(text)
    };
    let lasting = state.only_for.clone().filter(is_meant).map(|(_, fault)| fault);
    let lasting = lasting.or(state.always.clone());
    let (status, headers, reply) = match state.faults.pop_front().unwrap_or(lasting) {
        Some(Fault::Answer(status, headers, reply)) => (status, headers, reply),
        Some(Fault::DropReply) => return state.handle(&target, body).ok().map(drop),
        Some(Fault::Late) => {
            state.late.push((target, body));
            return None;
        }
        Some(Fault::Hang) => {
            drop(state);
            return stream.read_exact(&mut [0]).ok();
        }
        None => match state.handle(&target, body) {
            Ok(Value::Null) => (200, String::new(), String::new()),
            Ok(reply) => (200, String::new(), reply.to_string()),
            Err(code) => {
                let status = if code == INTERNAL { 500 } else { 400 };
                (status, String::new(), json!({"error_code": code, "message": code}).to_string())
            }
        },
    };
    let stream = stream.get_mut();
    write!(
        stream,
        "HTTP/1.1 {status} X\r\n{headers}Connection: close\r\nContent-Length: {}\r\n\r\n{reply}",
        reply.len()
    )
    .ok()?;
    stream.flush().ok()
}

const MISSING: &str = "RESOURCE_DOES_NOT_EXIST";
const INTERNAL: &str = "INTERNAL_ERROR";
const INVALID: &str = "INVALID_PARAMETER_VALUE";

fn pairs(list: &Value) -> Vec<(String, String)> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    list.as_array().unwrap().iter().map(|pair| (text(&pair["key"]), text(&pair["value"]))).collect()
}

/// Two items a page, or for many, half of them.
fn page(name: &str, items: Vec<Value>, token: &Value) -> Value {
    let start: usize = token.as_str().map_or(0, |token| token.parse().unwrap());
    let end = items.len().min(start + 2.max(items.len() / 2));
    let next = if end < items.len() { end.to_string() } else { String::new() };
    if items.is_empty() {
        json!({})
    } else {
        json!({name: items[start..end], "next_page_token": next})
    }
}

impl State {
    fn run_json(&self, id: usize) -> Value {
        let run = &self.runs[id];
        let list = |map: &BTreeMap<_, _>| {
            map.iter().map(|(key, value)| json!({"key": key, "value": value})).collect::<Value>()
        };
        let mut by_age: Vec<_> = run.metrics.iter().collect();
        by_age.sort_by_key(|point| (point["step"].as_u64(), point["timestamp"].as_u64()));
        let latest =
            BTreeMap::from_iter(by_age.into_iter().map(|point| (point["key"].as_str(), point)));
        let stage = if run.is_deleted { "deleted" } else { "active" };
        json!({
            "info": {"run_id": id.to_string(), "experiment_id": "0", "status": run.status, "lifecycle_stage": stage,
                     "artifact_uri": format!("mlflow-artifacts:/0/{id}/artifacts")},
            "data": {"metrics": Vec::from_iter(latest.values()), "params": list(&run.params), "tags": list(&run.tags)},
        })
    }

    fn handle(&mut self, target: &str, body: Vec<u8>) -> Result<Value, &'static str> {
        if let Some(name) = target.strip_prefix("mlflow-artifacts/artifacts/") {
            self.artifacts.insert(name.into(), body);
            return Ok(Value::Null);
        }
        let (path, query) = target.split_once('?').unwrap_or((target, ""));
        let mut asked: Value = serde_json::from_slice(&body).unwrap_or(json!({}));
        for (name, value) in query.split('&').filter_map(|pair| pair.split_once('=')) {
            asked[name] = json!(percent_encoding::percent_decode_str(value).decode_utf8_lossy());
        }
        let known = asked["run_id"]
            .as_str()
            .and_then(|id| id.parse().ok())
            .filter(|&id| id < self.runs.len());
        let id = known.ok_or(MISSING);
        match path.trim_start_matches("mlflow/") {
            "experiments/get-by-name" => {
                let name = self
                    .experiments
                    .iter()
                    .find(|name| asked["experiment_name"] == **name)
                    .ok_or(MISSING)?;
                return Ok(json!({"experiment": {"experiment_id": "0", "name": name}}));
            }
            "experiments/create" if self.experiments.iter().any(|name| asked["name"] == *name) => {
                return Err("RESOURCE_ALREADY_EXISTS");
            }
            "experiments/create" => {
                self.experiments.push(asked["name"].as_str().unwrap().into());
                return Ok(json!({"experiment_id": "0"}));
            }
            "runs/create" => {
                let tags = pairs(&asked["tags"]).into_iter().collect();
                self.runs.push(StoredRun {
                    status: "RUNNING".into(),
                    tags,
                    ..StoredRun::default()
                });
                return Ok(json!({"run": self.run_json(self.runs.len() - 1)}));
            }
            "runs/get" => return Ok(json!({"run": self.run_json(id?)})),
            "runs/search" => {
                let runs = (0..self.runs.len())
                    .filter(|&id| !self.runs[id].is_deleted)
                    .map(|id| self.run_json(id));
                return Ok(page("runs", runs.collect(), &asked["page_token"]));
            }
            "metrics/get-history" => {
                let points = self.runs[id?]
                    .metrics
                    .iter()
                    .filter(|point| point["key"] == asked["metric_key"]);
                return Ok(page("metrics", points.cloned().collect(), &asked["page_token"]));
            }
            "runs/update" => {
                self.runs[id?].status = asked["status"].as_str().unwrap().into();
                for (target, body) in std::mem::take(&mut self.late) {
                    let _ = self.handle(&target, body);
                }
            }
            "runs/delete" => self.runs[id?].is_deleted = true,
            "runs/log-batch" => self.runs[id?].log(&asked, self.is_file_store)?,
            other => panic!("no such route: {other}"),
        }
        Ok(json!({}))
    }
}

impl StoredRun {
    fn log(&mut self, batch: &Value, is_file_store: bool) -> Result<(), &'static str> {
        let metrics = batch["metrics"].as_array().unwrap();
        let params = pairs(&batch["params"]);
        let tags = pairs(&batch["tags"]);
        let is_bad = |point: &Value| {
            point["value"].is_null()
                || ["@", "banned"].iter().any(|bad| point["key"].to_string().contains(bad))
        };
        let mut new = self.params.clone();
        let changes = params.iter().any(|(key, value)| {
            new.insert(key.clone(), value.clone()).is_some_and(|old| old != *value)
        });
        let too_many =
            metrics.len() + params.len() + tags.len() > 1000 || params.len().max(tags.len()) > 100;
        assert!(!too_many && batch.to_string().len() <= 1_000_000);
        if self.is_deleted || changes || metrics.iter().any(is_bad) {
            return Err(INVALID);
        }
        let mut stored: std::collections::HashSet<_> = self.metrics.iter().cloned().collect();
        self.params = new;
        for point in metrics {
            if is_file_store && point["key"] == "loss/aux" {
                return Err(INTERNAL);
            }
            if stored.insert(point.clone()) || is_file_store {
                self.metrics.push(point.clone());
            }
        }
        self.tags.extend(tags);
        Ok(())
    }
}
