// The user's preferences, in localStorage. Where storage is turned off, they last until a reload.

const chosen = new Map();

export function getPreference(name, otherwise) {
  try {
    return chosen.get(name) ?? localStorage.getItem(`helmrunner.${name}`) ?? otherwise;
  } catch {
    return otherwise;
  }
}

/** Like `getPreference`, but what another window has stored since counts too. */
export function getShared(name, otherwise) {
  chosen.delete(name);
  return getPreference(name, otherwise);
}

export function setPreference(name, value) {
  chosen.set(name, value);
  try {
    localStorage.setItem(`helmrunner.${name}`, value);
  } catch {
    // Storage is turned off, so the value stays in `chosen` only.
  }
}
