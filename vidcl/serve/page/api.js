// Talking to the server. The token goes in a header, never in an address or a cookie, and lasts as long as the tab.

const TOKEN = "vidcl-token";
export const session = new EventTarget(); // "refused": the server does not take the token

export const hasToken = () => sessionStorage.getItem(TOKEN) !== null;
export const keepToken = (token) => sessionStorage.setItem(TOKEN, token.replace(/[^!-~]/g, ""));

async function request(path, options = {}) {
  const headers = { Authorization: `Bearer ${sessionStorage.getItem(TOKEN)}`, ...options.headers };
  const response = await fetch(`review/${path}`, { ...options, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (response.status === 401 && hasToken()) {
    sessionStorage.removeItem(TOKEN);
    session.dispatchEvent(new Event("refused"));
  }
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.detail ?? `The server answered with status ${response.status}.`);
}

export const get = (path, query = {}) => request(`${path}?${new URLSearchParams(query)}`);

export const post = (path, body) =>
  request(path, { method: "POST", body: JSON.stringify(body), headers: { "Content-Type": "application/json" } });

export function upload(path, files, labels = []) {
  const body = new FormData();
  for (const file of files) body.append("file", file);
  for (const label of labels) body.append("label", label);
  return request(path, { method: "POST", body });
}
