use std::sync::Mutex;

use dbg_log::Status;

use crate::{logger, points};

struct Warnings(Mutex<Vec<String>>);

impl log::Log for Warnings {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.lock().unwrap().push(record.args().to_string());
    }

    fn flush(&self) {}
}

#[test]
fn a_bad_metric_is_one_warning_and_costs_no_other() {
    static WARNINGS: Warnings = Warnings(Mutex::new(Vec::new()));
    log::set_logger(&WARNINGS).unwrap();
    log::set_max_level(log::LevelFilter::Warn);
    let (log, sink) = logger(|config| config.every = 2);
    for step in 1..=4 {
        log.add("planted", "x".parse::<f64>());
        log.add("loss", step);
        log.commit_or_warn(step);
    }
    log.add("planted", "x".parse::<f64>());
    log.flush_or_warn();
    log.end().unwrap();
    assert_eq!(points(&sink), ["loss@2=1.5", "loss@4=3.5"]);
    assert_eq!(
        WARNINGS.0.lock().unwrap().iter().filter(|text| text.contains("planted")).count(),
        1
    );
}

#[test]
fn a_return_through_a_question_mark_fails_the_run_and_keeps_its_values() {
    for (text, status) in [("x", Status::Failed), ("1", Status::Finished)] {
        let (log, sink) = logger(|_| {});
        let job = || {
            log.add("loss", 2);
            log.commit_or_warn(1);
            text.parse::<u8>().ok()?;
            log.end().ok()
        };
        job();
        assert_eq!((sink.status(), points(&sink)), (Some(status), vec!["loss@1=2".into()]));
    }
}
