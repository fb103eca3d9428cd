// A private daemon exits when it is idle, which it is not while its page is open.

const INTERVAL_MS = 20000;

export function keepDaemonAwake() {
  // A view that needs the daemon reports its absence.
  setInterval(() => fetch('healthz').catch(() => undefined), INTERVAL_MS);
  // Browsers freeze the timers of a hidden tab, unless it holds a lock.
  navigator.locks?.request(`tracesym-${Math.random()}`, () => new Promise(() => undefined));
}
