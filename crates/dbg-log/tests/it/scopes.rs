use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::thread;

use dbg_log::{Logger, Reduce};

use crate::{logger, points};

#[test]
fn every_spelling_gives_one_key() {
    let (log, sink) = logger(|_| {});
    log.scope("train").scope("attn").add("entropy", 1);
    log.add("train.attn.entropy", 2.0);
    log.scope("/train/").add("attn..entropy", 3u8);
    log.scope("train").metric("attn/entropy", Reduce::Mean).add(6f32);
    log.end().unwrap();
    assert_eq!(points(&sink), ["train/attn/entropy@0=3"]);
}

#[test]
fn a_guard_prefixes_kept_scopes_but_not_the_entered_scope_twice() {
    let (log, sink) = logger(|_| {});
    let attn = log.scope("attn");
    let handle = log.metric("h", Reduce::Sum);
    for (name, value) in [("train", 1), ("val", 2)] {
        let phase = log.scope(name);
        let _phase = phase.enter();
        attn.add("entropy", value);
        handle.add(value);
        let _attn = attn.enter();
        log.add("inner", value);
        phase.add("loss", value);
    }
    attn.add("entropy", 3);
    log.end().unwrap();
    let under = |name: &str, value| {
        ["attn/entropy", "attn/inner", "h", "loss"].map(|key| format!("{name}/{key}@0={value}"))
    };
    assert_eq!(
        points(&sink),
        [&["attn/entropy@0=3".into()][..], &under("train", 1), &under("val", 2)].concat()
    );
}

#[test]
fn a_guard_ends_on_a_panic_and_is_private_to_its_thread_and_logger() {
    let (log, sink) = logger(|_| {});
    let (other, other_sink) = logger(|_| {});
    let panicked = catch_unwind(AssertUnwindSafe(|| {
        let _guard = log.scope("train").enter();
        other.add("other", 1);
        thread::scope(|threads| threads.spawn(|| log.add("thread", 1)).join()).unwrap();
        panic!("planted");
    }));
    assert_eq!(panicked.unwrap_err().downcast_ref(), Some(&"planted"));
    log.add("after", 1);
    drop((log, other));
    assert_eq!(points(&sink), ["after@0=1", "thread@0=1"]);
    assert_eq!(points(&other_sink), ["other@0=1"]);
}

#[test]
fn a_closure_keeps_the_scope_it_was_given_in() {
    let (log, sink) = logger(|_| {});
    let kept = log.scope("layer");
    {
        let _train = log.scope("train").enter();
        log.add("lazy", move || {
            kept.add("inside", || 1);
            2
        });
    }
    let _val = log.scope("val").enter();
    log.commit(10).unwrap();
    assert_eq!(points(&sink), ["train/layer/inside@10=1", "train/lazy@10=2"]);
}

#[test]
fn no_value_is_lost_between_threads() {
    let (log, sink) = logger(|config| config.every = 1);
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| (0..5000).for_each(|_| log.sum("count", 1)));
        }
        (1..200).for_each(|step| log.commit(step).unwrap());
    });
    log.end().unwrap();
    assert_eq!(sink.series("count").iter().map(|(_, sum)| sum).sum::<f64>(), 20_000.0);
}

#[test]
fn a_disabled_or_ended_logger_runs_and_keeps_no_closure() {
    let held = std::sync::Arc::new(());
    let disabled = Logger::disabled();
    let ended = logger(|_| {}).0.scope("a");
    for scope in [&disabled.scope("a"), &ended] {
        let held = held.clone();
        scope.add("x", move || -> f64 { panic!("ran with {held:?}") });
    }
    assert_eq!(std::sync::Arc::strong_count(&held), 1);
    disabled.commit(10).unwrap();
}

#[test]
fn keys_are_bounded_in_number_and_length() {
    let (log, sink) = logger(|config| config.max_keys = 2);
    log.add(&"x".repeat(2000), 1);
    ["a", "b", "c", "a", ""].iter().for_each(|name| log.add(name, 1));
    let error = log.commit(10).unwrap_err().to_string();
    for part in ["longer than 1024", "\"c\": past the limit of 2", "needs a name"] {
        assert!(error.contains(part), "{error}");
    }
    assert_eq!(points(&sink), ["a@10=1", "b@10=1"]);
}

#[test]
fn params_are_flattened() {
    let (log, sink) = logger(|_| {});
    let params =
        serde_json::json!({"model": {"layers": [{"kind": "attn"}], "size": [2, 3]}, "seed": null});
    log.params(&params).unwrap();
    log.param("lr", &0.1f32).unwrap();
    let error = log.params(&3).unwrap_err().to_string();
    assert!(error.contains("expected a struct or a map"), "{error}");
    let expected =
        [("lr", "0.1"), ("model.layers.0.kind", "attn"), ("model.size", "[2,3]"), ("seed", "null")];
    assert_eq!(
        sink.params(),
        BTreeMap::from(expected.map(|(key, value)| (key.into(), value.into())))
    );
}

#[test]
fn no_value_is_lost_or_overtaken_while_another_thread_reports() {
    let sink = dbg_log::MemorySink::default();
    let log = dbg_log::Logger::new(sink.clone());
    log.commit(0).unwrap();
    let done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|threads| {
        threads.spawn(|| {
            while !done.load(std::sync::atomic::Ordering::Relaxed) {
                log.flush().unwrap();
            }
        });
        for count in 1..=200_000 {
            log.sum(&format!("part{}", count % 3000), 1);
            log.last("count", count);
        }
        done.store(true, std::sync::atomic::Ordering::Relaxed);
    });
    log.end().unwrap();
    let counts = sink.series("count");
    let points = sink.all_points();
    assert!(counts.is_sorted_by(|a, b| a.1 < b.1) && counts.last().unwrap().1 == 200_000.0);
    assert_eq!(
        points.iter().filter(|point| *point.key != *"count").map(|point| point.value).sum::<f64>(),
        200_000.0
    );
}
