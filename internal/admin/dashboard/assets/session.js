// The login, and every request. Cookies are never sent: a stale one from the web
// UI would beat the credential that was chosen here.

const storageKey = "pvegate-login";
const tokenMark = "pvegate-token-used";
const renewEvery = 30 * 1000;
const renewAfter = 15 * 60 * 1000;
const answerWithin = 40 * 1000;

// A ticket lasts two hours, and is kept for this tab. A token may last for ever, so it is kept nowhere.
let session = JSON.parse(sessionStorage.getItem(storageKey));

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

async function request(path, options) {
  let response;
  try {
    response = await fetch(path, { ...options, credentials: "omit", cache: "no-store", signal: AbortSignal.timeout(answerWithin) });
  } catch {
    throw new Refusal(0, "pvegate does not answer");
  }
  const body = await response.json().catch(() => null);
  // Proxmox lists the reasons for a 400 apart from its message.
  const reasons = Object.entries(body?.errors ?? {}).map(([name, reason]) => `${name}: ${reason}`.trim()).join(", ");
  if (!response.ok || !body) throw new Refusal(response.status, reasons || body?.message?.trim() || response.statusText);
  return body;
}

export const loggedIn = () => session !== null;

export function logOut() {
  session = null;
  sessionStorage.removeItem(storageKey);
  sessionStorage.removeItem(tokenMark);
}

// lostToken reports whether this tab was logged in with a token until it was reloaded.
export const lostToken = () => session === null && sessionStorage.getItem(tokenMark) !== null;

// serves resolves once pvegate has sent a file, for which it needs neither Proxmox nor its store.
export const serves = () => fetch("icon.svg", { cache: "no-store", signal: AbortSignal.timeout(answerWithin) }).then((response) => response.ok, () => false);

export const realms = async () => (await request("/api2/json/access/domains")).data;

async function askTicket(fields) {
  const body = new URLSearchParams({ ...fields, "new-format": 1 });
  return (await request("/api2/json/access/ticket", { method: "POST", body })).data;
}

function keep(data) {
  session = { username: data.username, ticket: data.ticket, csrf: data.CSRFPreventionToken, issued: Date.now() };
  sessionStorage.setItem(storageKey, JSON.stringify(session));
  sessionStorage.removeItem(tokenMark);
}

// logIn returns Proxmox's challenge if it wants a second factor, and otherwise null.
export async function logIn(fields) {
  const data = await askTicket(fields);
  if (!data.NeedTFA) {
    keep(data);
    return null;
  }
  const factors = data.ticket.match(/^[^:]+:!tfa!([^:]+):/)?.[1] ?? "{}";
  return { username: data.username, ticket: data.ticket, factors: JSON.parse(decodeURIComponent(factors)) };
}

export async function useToken(text) {
  const token = text.trim().replace(/^PVEAPIToken=/, "");
  if (!/^\S+@\S+!\S+=\S+$/.test(token)) throw new Refusal(400, "A token has the form user@realm!name=secret");
  session = { token };
  try {
    await api("status?limit=0");
    sessionStorage.setItem(tokenMark, "yes");
  } catch (error) {
    logOut();
    throw error;
  }
}

// webLogin returns the fields that turn the web UI's login into one here, or null.
export function webLogin() {
  const ticket = unescape(document.cookie.match(/(?:^|; )PVEAuthCookie=([^;]+)/)?.[1] ?? "");
  const username = ticket.match(/^PVE:([^:!][^:]*@[^:]+):/)?.[1];
  return username ? { username, password: ticket } : null;
}

let lastRenewal = -Infinity;

// renew gets a newer ticket in the background. No call waits for it: the old ticket is good for a long while
// yet, and Proxmox may be down. A failure needs no notice, since the calls themselves show when a ticket has expired.
async function renew() {
  const old = session;
  if (!old.ticket || Date.now() - old.issued < renewAfter || performance.now() - lastRenewal < renewEvery) return;
  lastRenewal = performance.now();
  const data = await askTicket({ username: old.username, password: old.ticket }).catch(() => null);
  if (data && session === old) keep(data);
}

// api calls the status API, with a body as JSON if there is one.
export async function api(path, method = "GET", body = undefined) {
  if (!session) throw new Refusal(401, "You have logged out");
  renew();
  const headers = session.token
    ? { Authorization: `PVEAPIToken=${encodeURI(session.token)}` }
    : { Authorization: `PVEAuthCookie=${encodeURIComponent(session.ticket)}`, CSRFPreventionToken: session.csrf };
  return request(`api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
}
