import { byId, h, patch } from "./dom.js";
import * as session from "./session.js";
import { capital } from "./words.js";

const factorNames = { totp: "Authenticator app (TOTP)", yubico: "Yubico OTP", recovery: "Recovery key" };

const passwordForm = byId("password-form");
const codeForm = byId("code-form");
const tokenForm = byId("token-form");
const webButton = byId("use-web-login");
const problem = byId("login-error");
const progress = byId("login-progress");

const realmKey = "pvegate-realm";
const slowAfter = 4000; // Proxmox takes three seconds to refuse a password.

let challenge = null;
let finish;
// tried is the user name that was last sent, with its realm.
let tried = "";

// logIn shows the login page, and resolves once there is a session.
export function logIn(notice = "") {
  const web = session.webLogin();
  webButton.hidden = !web;
  webButton.textContent = `Continue as ${web?.username}`;
  problem.textContent = notice;
  byId("login").hidden = false;
  ask(null);
  if (session.lostToken()) {
    problem.textContent = "The browser does not keep an API token, so reloading the page has logged you out. Enter the token again.";
    byId("token-login").open = true;
    tokenForm.token.focus();
  }
  session.realms().then(listRealms, () => {}); // Without the list, the two built-in realms stay.
  return new Promise((resolve) => { finish = resolve; });
}

function listRealms(realms) {
  const withPassword = realms.filter((realm) => realm.type !== "openid").sort((a, b) => a.realm.localeCompare(b.realm));
  const first = withPassword.find((realm) => realm.realm === localStorage.getItem(realmKey)) ?? withPassword.find((realm) => realm.default);
  patch(passwordForm.realm, withPassword.map((realm) => h("option", { "data-key": realm.realm, value: realm.realm, selected: realm === first && "" },
    realm.comment ? `${realm.realm} (${realm.comment})` : realm.realm)));
}

// ask shows the form for a second factor, or with null the one for a password.
function ask(next) {
  const usable = Object.keys(factorNames).filter((name) => next?.factors[name] && next.factors[name].length !== 0);
  if (next && usable.length === 0) {
    problem.textContent = "This account needs a security key as its second factor. Log in to the Proxmox web UI at this address and come back, or use an API token.";
  }
  challenge = usable.length > 0 ? next : null;
  patch(codeForm.factor, usable.map((name) => h("option", { value: name }, factorNames[name])));
  passwordForm.hidden = challenge !== null;
  codeForm.hidden = challenge === null;
  (challenge ? codeForm.code : passwordForm.username).focus();
}

// refusal says what Proxmox has refused. It never tells why, so this names what to check.
function refusal(button) {
  if (codeForm.contains(button)) return "Proxmox did not accept that code.";
  if (tokenForm.contains(button)) return "Proxmox did not accept that token. Check its secret, and that it has not expired.";
  if (button === webButton) return "Proxmox did not accept the web UI's login, which may have expired.";
  return `Proxmox did not accept that login as ${tried}. Check the password, and that ${tried.split("@").at(-1)} is the account's realm.`;
}

async function attempt(button, step) {
  problem.textContent = "";
  progress.textContent = "Logging in…";
  const slow = setTimeout(() => { progress.textContent = "Still waiting for Proxmox to check the login…"; }, slowAfter);
  button.disabled = true;
  try {
    ask(await step());
  } catch (error) {
    const again = codeForm.contains(button) ? challenge : null; // A mistyped code needs no new password.
    problem.textContent = error.status === 401 ? refusal(button) : `${capital(error.message)}.`;
    ask(again);
  }
  clearTimeout(slow);
  progress.textContent = "";
  button.disabled = false;
  passwordForm.password.value = codeForm.code.value = tokenForm.token.value = "";
  if (session.loggedIn()) {
    byId("login").hidden = true;
    passwordForm.username.value = "";
    finish();
  }
}

function onSubmit(form, step) {
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(form.querySelector("button"), step);
  });
}

onSubmit(passwordForm, async () => {
  const name = passwordForm.username.value.trim();
  const realms = [...passwordForm.realm.options].map((option) => `@${option.value}`);
  tried = realms.some((realm) => name.endsWith(realm)) ? name : `${name}@${passwordForm.realm.value}`;
  const next = await session.logIn({ username: tried, password: passwordForm.password.value });
  localStorage.setItem(realmKey, tried.split("@").at(-1));
  return next;
});
onSubmit(codeForm, () => session.logIn({
  username: challenge.username,
  password: `${codeForm.factor.value}:${codeForm.code.value.replace(/\s/g, "")}`,
  "tfa-challenge": challenge.ticket,
}));
byId("start-again").addEventListener("click", () => {
  problem.textContent = "";
  ask(null);
});
onSubmit(tokenForm, () => session.useToken(tokenForm.token.value));
webButton.addEventListener("click", () => attempt(webButton, () => session.logIn(session.webLogin() ?? {})));
