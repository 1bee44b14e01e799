use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use dbg_log::{Status, Window};

use crate::{logger, points};

#[test]
fn means_are_written_at_the_last_step_that_fed_them() {
    let (log, sink) = logger(|_| {});
    for step in 0..=32 {
        log.add("loss", step);
        if step == 25 {
            log.add("val", 7);
        }
        log.commit(step).unwrap();
    }
    log.add("test", 9);
    assert_eq!(sink.series("loss"), [(10, 5.0), (20, 15.5), (30, 25.5)]);
    log.end().unwrap();
    assert_eq!(sink.series("loss")[3..], [(32, 31.5)]);
    assert_eq!([sink.series("val"), sink.series("test")], [[(25, 7.0)], [(32, 9.0)]]);
    assert_eq!(sink.status(), Some(Status::Finished));
}

#[test]
fn steps_that_pass_a_multiple_report_and_a_late_value_gets_its_own_step() {
    let (log, sink) = logger(|_| {});
    for step in [57, 64, 68, 75] {
        log.last("x", step);
        log.commit(step).unwrap();
    }
    log.last("x", 0);
    log.flush().unwrap();
    assert_eq!(sink.series("x"), [(64, 64.0), (75, 75.0), (76, 0.0)]);
}

#[test]
fn last_step_reports_that_step_alone_and_runs_no_other_closure() {
    let (log, sink) = logger(|config| {
        config.every = 5;
        config.window = Window::LastStep;
    });
    let runs = Arc::new(AtomicU64::new(0));
    for step in 0..13 {
        let runs = runs.clone();
        log.add("x", step);
        log.add("x", move || runs.fetch_add(1, Ordering::Relaxed));
        log.commit(step).unwrap();
    }
    log.end().unwrap();
    assert_eq!((sink.series("x"), runs.load(Ordering::Relaxed)), (vec![(5, 2.5), (10, 5.5)], 2));
}

#[test]
fn each_reduction_keeps_nan_and_infinity() {
    for (middle, expected) in [
        (-1.0, ["3", "3", "1.3333333333333333", "-1", "4"]),
        (f64::NAN, ["3", "NaN", "NaN", "NaN", "NaN"]),
        (f64::INFINITY, ["3", "inf", "inf", "2", "inf"]),
    ] {
        let (log, sink) = logger(|_| {});
        for value in [2.0, middle, 3.0] {
            log.last("last", value);
            log.max("max", value);
            log.add("mean", value);
            log.min("min", value);
            log.sum("sum", value);
        }
        log.end().unwrap();
        assert_eq!(
            sink.all_points().iter().map(|p| p.value.to_string()).collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn last_is_the_value_given_last_even_if_an_earlier_one_is_deferred() {
    let (log, sink) = logger(|_| {});
    log.last("a", || 1);
    log.last("a", 2);
    log.last("b", 1);
    log.last("b", || 2);
    log.end().unwrap();
    assert_eq!(points(&sink), ["a@0=2", "b@0=2"]);
}

#[test]
fn a_failure_names_its_key_and_costs_no_other_metric() {
    let (log, sink) = logger(|_| {});
    log.add("errs", || Err::<f64, _>("no luck"));
    assert_eq!(log.process().unwrap_err().to_string(), "metric \"errs\": no luck");
    log.add("panics", || -> f64 { panic!("planted") });
    log.add("fine", || 1);
    log.max("fine", 5);
    assert_eq!(
        log.commit(10).unwrap_err().to_string(),
        "metric \"fine\": it is logged as Mean, and cannot also be Max; \
         metric \"panics\": its closure panicked: planted"
    );
    log.commit(11).unwrap();
    assert_eq!(points(&sink), ["fine@10=1"]);
}

#[test]
fn a_panic_reports_what_is_left_and_fails_the_run() {
    let (log, sink) = logger(|_| {});
    let training = std::thread::spawn(move || {
        log.add("loss", 1);
        log.commit(3).unwrap();
        panic!("planted");
    });
    assert_eq!(training.join().unwrap_err().downcast_ref(), Some(&"planted"));
    assert_eq!((points(&sink), sink.status()), (vec!["loss@3=1".into()], Some(Status::Failed)));
}

#[test]
fn written_values_are_points_at_once_and_leave_the_window_open() {
    let (log, sink) = logger(|_| {});
    for epoch in 1..=3 {
        log.add("loss", epoch);
        log.commit(epoch).unwrap();
        log.write(epoch, [("val.loss", 10.0 * epoch as f64), ("", 1.0)]);
    }
    assert_eq!(points(&sink), ["val/loss@1=10", "val/loss@2=20", "val/loss@3=30"]);
    log.end().unwrap();
    assert_eq!(sink.series("loss"), [(3, 2.0)]);
}
