// The token lives in this origin's storage and travels only as a header, so another site can never send it.

const KEY = "stresscast-token";
const YEAR = 365 * 24 * 3600;

export const token = () => localStorage.getItem(KEY);

export const credentials = (secret = token()) => (secret ? { Authorization: `Bearer ${secret}` } : {});

/** Keep a token, or forget it if null. The cookie only tells the server to wait for the token. */
export function remember(secret) {
  if (secret) localStorage.setItem(KEY, secret);
  else localStorage.removeItem(KEY);
  document.cookie = `stresscast_signed_in=1; path=/; samesite=lax; max-age=${secret ? YEAR : 0}`;
}
