// Runs once in a page, and serves every explorer in it.
if (!window.streamavExplorer) {
  window.streamavExplorer = true;
  const PLAYING_TOLERANCE_S = 0.12;
  const videos = root => [...root.querySelectorAll('video')];
  const leader = root => (root.leader?.isConnected ? root.leader
    : root.querySelector('video[autoplay]') ?? root.querySelector('video'));

  const on = (type, selector, handle) => document.addEventListener(type, event => {
    const target = event.target.closest?.(selector), root = target?.closest('.sx-root');
    if (root) handle(target, root, event);
  }, true);

  // Python hears of a click through a hidden text box. The time makes a repeated click a change too.
  const send = (root, command) => {
    const input = root.querySelector('.sx-command input');
    input.value = `${Date.now()} ${command}`;
    input.dispatchEvent(new Event('input', {bubbles: true}));
  };

  // The player that the user last touched leads. `led` marks a seek of ours, which must not take the lead.
  const follow = root => {
    const first = leader(root);
    for (const other of videos(root)) {
      if (other === first || !(other.readyState && first.readyState)) continue;
      const time = Math.min(first.currentTime, other.duration);
      const tolerance = first.paused ? 0.001 : PLAYING_TOLERANCE_S;
      if (Math.abs(other.currentTime - time) > tolerance && !other.seeking) {
        other.led = true;
        other.currentTime = time;
      }
      other.playbackRate = first.playbackRate;
      other.toldToPause = first.paused || first.currentTime > other.duration - PLAYING_TOLERANCE_S;
      if (other.toldToPause) other.pause(); else if (other.paused) other.play().catch(() => {});
    }
  };
  const lead = (video, root) => { root.leader = video; follow(root); };
  const playOrPause = (video, root) => {
    const obeying = video !== leader(root) && (video.paused === video.toldToPause || (video.paused && video.ended));
    if (!obeying) lead(video, root);
  };
  on('play', 'video', playOrPause);
  on('pause', 'video', playOrPause);
  on('ratechange', 'video', (video, root) => video.playbackRate !== leader(root).playbackRate && lead(video, root));
  on('seeking', 'video', (video, root) => (video.led ? (video.led = false) : lead(video, root)));
  on('volumechange', 'video', (video, root) => {
    if (!video.muted) for (const other of videos(root)) other.muted = other !== video;
    const label = video.parentElement.querySelector('.sx-heard');
    if (label) label.hidden = video.muted;
  });
  on('error', 'video', video => { video.nextElementSibling.hidden = false; });

  const markTime = root => {
    const video = leader(root), axis = root.querySelector('.sx-axis');
    const now = +video.dataset.start + video.currentTime;
    for (const clock of root.querySelectorAll('.sx-clock')) {
      if (clock.textContent !== now.toFixed(1)) clock.textContent = now.toFixed(1);
    }
    if (!axis) return;
    const place = time => 100 * (time - axis.dataset.start) / (axis.dataset.end - axis.dataset.start);
    const [band, head] = axis.children;
    band.style.left = `${place(video.dataset.start)}%`;
    band.style.width = `${place(video.dataset.end) - place(video.dataset.start)}%`;
    head.style.left = `${place(now)}%`;
  };
  setInterval(() => {
    for (const root of document.querySelectorAll('.sx-root')) {
      const first = leader(root), list = root.querySelector('.sx-events');
      if (first) markTime(root);
      // A player in a state that we did not set has an event on its way, and is about to lead.
      const touched = videos(root).some(one => one !== first && one.paused === (one.toldToPause === false) && !one.ended);
      if (first && !touched) follow(root);
      if (list && !list.scrolled) {
        list.scrolled = true;
        list.scrollTop = (list.querySelector('[aria-selected=true]')?.offsetTop ?? 0) - list.clientHeight / 2;
      }
    }
  }, 100);

  const select = (root, row) => {
    for (const one of root.querySelectorAll('.sx-events tbody tr')) one.setAttribute('aria-selected', one === row);
  };
  on('click', '[data-command]', (target, root) => {
    if (target.matches('tr')) select(root, target);
    send(root, target.dataset.command);
  });
  on('keydown', '.sx-events tbody tr', (row, root, event) => {
    const next = {ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling, Enter: row, ' ': row};
    if (!(event.key in next)) return;
    event.preventDefault();
    next[event.key]?.focus();
    next[event.key]?.click();
  });
  on('click', '.sx-axis', (axis, root, event) => {
    const video = leader(root), box = axis.getBoundingClientRect();
    const time = +axis.dataset.start + (event.clientX - box.left) / box.width * (axis.dataset.end - axis.dataset.start);
    if (video && time >= video.dataset.start && time < video.dataset.end) {
      video.currentTime = time - video.dataset.start;
      video.play().catch(() => {});
    } else {
      select(root, null);
      send(root, `time ${time.toFixed(1)}`);
    }
  });

  // Without this attribute, JupyterLab takes keys for its own shortcuts: `r` would make the cell raw.
  // They match whatever has the focus, so the attribute must be on that very element.
  on('focusin', '*', focused => focused.setAttribute('data-lm-suppress-shortcuts', 'true'));
}
