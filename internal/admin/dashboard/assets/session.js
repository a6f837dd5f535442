// The login, and every request. Cookies are never sent: a stale one from the web
// UI would beat the credential that was chosen here.

const storageKey = "pvegate-login";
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
  if (!response.ok || !body) throw new Refusal(response.status, body?.message?.trim() || response.statusText);
  return body;
}

export const loggedIn = () => session !== null;

export function logOut() {
  session = null;
  sessionStorage.removeItem(storageKey);
}

export const realms = async () => (await request("/api2/json/access/domains")).data;

async function askTicket(fields) {
  const body = new URLSearchParams({ ...fields, "new-format": 1 });
  return (await request("/api2/json/access/ticket", { method: "POST", body })).data;
}

function keep(data) {
  session = { username: data.username, ticket: data.ticket, csrf: data.CSRFPreventionToken, issued: Date.now() };
  sessionStorage.setItem(storageKey, JSON.stringify(session));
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

async function renew() {
  const old = session;
  if (!old.ticket || Date.now() - old.issued < renewAfter) return;
  const data = await askTicket({ username: old.username, password: old.ticket });
  if (session === old) keep(data);
}

// api calls the status API, with a body as JSON if there is one.
export async function api(path, method = "GET", body = undefined) {
  if (session) await renew();
  if (!session) throw new Refusal(401, "You have logged out");
  const headers = session.token
    ? { Authorization: `PVEAPIToken=${encodeURI(session.token)}` }
    : { Authorization: `PVEAuthCookie=${encodeURIComponent(session.ticket)}`, CSRFPreventionToken: session.csrf };
  return request(`api/v1/${path}`, { method, headers, body: JSON.stringify(body) });
}
