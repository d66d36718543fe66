// Choices that outlast a visit. Where storage is turned off, they last until a reload.

const chosen = new Map();

export function preference(name, otherwise) {
  try {
    return chosen.get(name) ?? localStorage.getItem(`helmrunner.${name}`) ?? otherwise;
  } catch {
    return otherwise;
  }
}

export function prefer(name, value) {
  chosen.set(name, value);
  try {
    localStorage.setItem(`helmrunner.${name}`, value);
  } catch {
    // `chosen` has it.
  }
}
