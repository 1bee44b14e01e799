//! The driver's calls for streams and events.

use std::ffi::{c_int, c_uint};
use std::time::Instant;

use super::{Out, driver_call};
use crate::counts::{self, Count};
use crate::driver::{Clock, Driver, Event, Handle};
use crate::error::{Result, fail};

const STREAM_NON_BLOCKING: c_uint = 1;
const EVENT_DISABLE_TIMING: c_uint = 2;

#[unsafe(no_mangle)]
extern "C" fn cuStreamCreate(stream: Out<Handle>, flags: c_uint) -> c_int {
    driver_call("cuStreamCreate", |mut driver| {
        let device = driver.current_device()?;
        stream.set(driver.streams.create(device, flags & STREAM_NON_BLOCKING == 0))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamDestroy_v2(stream: Handle) -> c_int {
    driver_call("cuStreamDestroy", |mut driver| driver.streams.destroy(stream))
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: Handle, status: Out<c_int>) -> c_int {
    driver_call("cuStreamIsCapturing", |mut driver| {
        driver.stream(stream)?;
        status.set(0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamSynchronize(stream: Handle) -> c_int {
    driver_call("cuStreamSynchronize", |mut driver| {
        let stream = driver.stream(stream)?;
        let clock = driver.streams.clock(stream);
        driver.wait(&clock);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamQuery(stream: Handle) -> c_int {
    driver_call("cuStreamQuery", |mut driver| {
        let stream = driver.stream(stream)?;
        let clock = driver.streams.clock(stream);
        query(&mut driver, &clock)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamWaitEvent(stream: Handle, event: Handle, _flags: c_uint) -> c_int {
    driver_call("cuStreamWaitEvent", |mut driver| {
        let stream = driver.stream(stream)?;
        let clock = find_event(&mut driver, event)?.clock.clone();
        driver.streams.order_after(stream, &clock);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventCreate(event: Out<Handle>, flags: c_uint) -> c_int {
    driver_call("cuEventCreate", |mut driver| {
        let new = Event {
            device: driver.current_device()?,
            has_timing: flags & EVENT_DISABLE_TIMING == 0,
            ..Event::default()
        };
        let handle = driver.new_handle();
        driver.events.insert(handle, new);
        event.set(handle)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventDestroy_v2(event: Handle) -> c_int {
    driver_call("cuEventDestroy", |mut driver| match driver.events.remove(&event) {
        Some(_) => Ok(()),
        None => fail!(InvalidHandle, "{event:#x} is not an event"),
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventRecord(event: Handle, stream: Handle) -> c_int {
    driver_call("cuEventRecord", |mut driver| {
        let stream = driver.stream(stream)?;
        let clock = driver.streams.clock(stream);
        let event = find_event(&mut driver, event)?;
        event.clock = clock;
        event.recorded_at = Some(Instant::now());
        counts::add(Count::EventRecords, 1);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventSynchronize(event: Handle) -> c_int {
    driver_call("cuEventSynchronize", |mut driver| {
        let clock = find_event(&mut driver, event)?.clock.clone();
        driver.wait(&clock);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventQuery(event: Handle) -> c_int {
    driver_call("cuEventQuery", |mut driver| {
        let clock = find_event(&mut driver, event)?.clock.clone();
        query(&mut driver, &clock)
    })
}

/// This is the host's time between the two records, which says nothing about a card's.
#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime_v2(milliseconds: Out<f32>, start: Handle, end: Handle) -> c_int {
    driver_call("cuEventElapsedTime", |mut driver| {
        let start = time_of(&mut driver, start)?;
        let end = time_of(&mut driver, end)?;
        milliseconds.set(end.duration_since(start).as_secs_f32() * 1000.0)
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuEventElapsedTime(milliseconds: Out<f32>, start: Handle, end: Handle) -> c_int {
    cuEventElapsedTime_v2(milliseconds, start, end)
}

fn find_event(driver: &mut Driver, handle: Handle) -> Result<&mut Event> {
    let Some(event) = driver.events.get_mut(&handle) else {
        fail!(InvalidHandle, "{handle:#x} is not an event");
    };
    driver.devices[event.device].check_sound()?;
    Ok(event)
}

fn time_of(driver: &mut Driver, event: Handle) -> Result<Instant> {
    let event = find_event(driver, event)?;
    let recorded_at = if event.has_timing { event.recorded_at } else { None };
    let Some(time) = recorded_at else {
        fail!(InvalidHandle, "the event has no timing, or has not been recorded");
    };
    let clock = event.clock.clone();
    query(driver, &clock)?;
    Ok(time)
}

/// To learn that work is done orders the host after it, but is not a wait.
fn query(driver: &mut Driver, clock: &Clock) -> Result<()> {
    if !driver.has_reached(clock) {
        fail!(NotReady, "a sum over ranks has not ended");
    }
    driver.observe(clock);
    Ok(())
}
