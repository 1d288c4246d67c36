// The token lives in this origin's storage and travels only as a header, so another site can never send it.

const KEY = "stresscast-token";
const YEAR = 365 * 24 * 3600;

// A tab acts only as the account that it shows, whoever signs in elsewhere.
let held = localStorage.getItem(KEY);

export const token = () => held;

export const credentials = (secret = held) => (secret ? { Authorization: `Bearer ${secret}` } : {});

/** Keep a token, or forget it if null. The cookie only tells the server to wait for the token. */
export function remember(secret) {
  if (secret && secret !== held) localStorage.setItem(KEY, secret);
  if (!secret && held) localStorage.removeItem(KEY);
  held = secret;
  document.cookie = `stresscast_signed_in=1; path=/; samesite=lax; max-age=${localStorage.getItem(KEY) ? YEAR : 0}`;
}

/** Start afresh if another tab has signed in or out. */
export function followOtherTabs() {
  if (localStorage.getItem(KEY) !== held) location.reload();
}
