// Users' text reaches the page only as text nodes.

const POLL_MILLISECONDS = 1000;
const FEED_LENGTH = 12;
const REVIEWS_SHOWN = 5;
const BOOKS_SHOWN = 3;
const WINDOW_POLLS = 10;
const CHART_POLLS = 60;

const byId = (id) => document.getElementById(id);
const number = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const sum = (values) => values.reduce((total, value) => total + value, 0);

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function shaded(node, share, title) {
  node.style.setProperty("--share", share);
  return Object.assign(node, { title });
}

async function call(path, body) {
  // Not relative to the document, whose address may hold a password.
  const url = new URL(path, location.origin + location.pathname);
  const response = await fetch(url, body && { method: "POST", body: JSON.stringify(body) });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

// `text`, with each of `spans` (in order, in code points) passed through `wrap`.
function decorated(text, spans, wrap) {
  const characters = [...text];
  const slice = (start, end) => characters.slice(start, end).join("");
  const nodes = spans.flatMap((span, index) => [
    slice(spans[index - 1]?.end ?? 0, span.start),
    wrap(slice(span.start, span.end), span),
  ]);
  return element("p", "text", ...nodes, slice(spans.at(-1)?.end ?? 0));
}

function postView(post) {
  const words = post.attention.toSorted((a, b) => a.start - b.start);
  const heat = (text, { weight }) => shaded(element("mark", "", text), weight, `attention ${weight}`);
  const community = post.community + (post.known_community ? "" : " (new to the model)");
  const score = element("p", "score", post.popularity.toFixed(2));
  return element(
    "div",
    "post",
    decorated(post.title, words, heat),
    element("p", "note", community),
    shaded(score, post.popularity, "expected percentile in its community"),
  );
}

function bookView(book) {
  const note = [book.genre, `reading grade ${book.readability.fkg.value.toFixed(0)}`].filter(Boolean);
  const score = element("p", "score", book.success.toFixed(2));
  return element(
    "div",
    "post",
    element("p", "text", `${book.title ?? book.id}`),
    element("p", "note", `${note.join(" · ")} · ${book.passages[0].excerpt}`),
    shaded(score, book.success, "probability of success"),
  );
}

function reviewView(review, text, ...labels) {
  const unread = review.out_of_scope && `partly unreadable: ${review.out_of_scope.replace("_", " ")}`;
  const notes = [...labels, `spoiler ${review.spoiler.toFixed(2)}`, unread].filter(Boolean);
  return element("div", "review", element("p", "note", notes.join(" · ")), text);
}

function maskedView(review) {
  const nodes = review.visible.flatMap((text) => [element("span", "mask", "SPOILER"), text]);
  return reviewView(review, element("p", "text", ...nodes.slice(1)), `${review.item_id ?? review.id}`);
}

// Redrawing an unchanged list would drop the reader's selection and tooltips.
const drawn = new Map();
function drawList(id, items, view) {
  const content = JSON.stringify(items);
  if (drawn.get(id) === content) return;
  drawn.set(id, content);
  byId(id).replaceChildren(...items.map((item) => element("li", "", view(item))));
}

const charts = new Map();
function drawFigure(id, value, label = number.format(value)) {
  const values = [...(charts.get(id) ?? []), value].slice(-CHART_POLLS);
  charts.set(id, values);
  const peak = Math.max(...values) || 1;
  const step = (CHART_POLLS - 1) / Math.max(values.length - 1, 1);
  const line = values.map((each, index) => `L${index * step},${19 - (16 * each) / peak}`).join("");
  byId(id).querySelector("output").textContent = label;
  byId(id).querySelector("path").setAttribute("d", `M-9,30${line}L99,30`);
}

const history = [];
function drawFigures(now) {
  const kinds = Object.keys(now.kinds);
  // Counters that have gone down belong to a restarted worker.
  if (kinds.some((kind) => history.at(-1)?.kinds[kind].delivered > now.kinds[kind].delivered)) {
    history.length = 0;
  }
  history.push(now);
  const then = history.length > WINDOW_POLLS ? history.shift() : history[0];
  drawFigure("lag", sum(kinds.map((kind) => now.kinds[kind].lag)));
  if (then === now) return;

  const grown = (kind, read) => (read(now.kinds[kind]) ?? 0) - (read(then.kinds[kind]) ?? 0);
  for (const kind of kinds) {
    drawFigure(`${kind}-rate`, grown(kind, (status) => status.delivered) / (now.time - then.time));
  }
  const bounds = [...now.age_bounds, Infinity];
  const counts = bounds.map((_, at) => sum(kinds.map((kind) => grown(kind, (s) => s.ages[at]))));
  const bound = bounds.find((_, at) => sum(counts.slice(0, at + 1)) >= 0.99 * sum(counts));
  if (!sum(counts)) drawFigure("latency", 0, "–");
  else if (bound === Infinity) drawFigure("latency", bounds.at(-2), `> ${bounds.at(-2)} s`);
  else drawFigure("latency", bound, bound < 1 ? `≤ ${bound * 1000} ms` : `≤ ${bound} s`);
}

function drawState(text, ok) {
  byId("state").textContent = text.replaceAll("_", " ");
  byId("state").classList.toggle("ok", ok);
}

function drawHeader({ kinds }) {
  const trouble = Object.values(kinds).find(({ state }) => !["idle", "scoring"].includes(state));
  drawState(trouble?.state ?? "live", !trouble);
  byId("models").textContent = Object.entries(kinds)
    .filter(([, status]) => status.model)
    .map(([kind, { model, device }]) => `${kind}: ${model.name}@${model.version} on ${device ?? "standby"}`)
    .join(" · ");
}

async function refreshFeed() {
  const chooser = byId("community");
  const chosen = chooser.selectedIndex;
  const query = new URLSearchParams(chosen ? { community: chooser.value } : {});
  query.set("limit", chosen ? FEED_LENGTH : 100);
  const { posts } = await call(`v1/feed?${query}`);
  if (chosen !== chooser.selectedIndex) return;
  const listed = new Set([...chooser.options].slice(1).map((option) => option.value));
  for (const community of new Set(posts.map((post) => post.community))) {
    if (!listed.has(community)) chooser.add(new Option(community, community));
  }
  drawList("feed", posts.slice(0, FEED_LENGTH), postView);
}

async function poll() {
  try {
    const snapshot = await call("dashboard.json");
    drawHeader(snapshot);
    drawFigures(snapshot);
    drawList("reviews", snapshot.reviews.slice(0, REVIEWS_SHOWN), maskedView);
    drawList("books", snapshot.books.slice(0, BOOKS_SHOWN), bookView);
    await refreshFeed();
  } catch (error) {
    drawState(error instanceof TypeError ? "worker unreachable" : error.message, false);
  }
  setTimeout(poll, POLL_MILLISECONDS);
}

async function tryText({ kind, text, community }) {
  if (kind === "posts") return postView(await call("v1/posts/score", { id: 0, community, title: text }));
  if (kind === "books") return bookView(await call("v1/books/score", { id: "Your text", text }));
  const review = await call("v1/reviews/score", { id: 0, text });
  const judged = (part, { masked, spoiler }) =>
    shaded(element("span", masked ? "flagged" : "", part), spoiler, `spoiler ${spoiler}`);
  const hidden = review.sentences.some((part) => part.masked);
  const verdict = hidden ? "red would be hidden" : "nothing to hide";
  return reviewView(review, decorated(text, review.sentences, judged), verdict);
}

byId("try").addEventListener("submit", async (event) => {
  event.preventDefault();
  const answer = await tryText(Object.fromEntries(new FormData(event.target))).catch((error) =>
    element("p", "error", error.message),
  );
  byId("answer").replaceChildren(answer);
});
byId("community").addEventListener("change", () => refreshFeed().catch(() => {}));
poll();
