// The role of each column of an uploaded table. A role is the name of an option that takes a column, or AUTOMATIC.

export const AUTOMATIC = "";

export class ColumnRoles {
  columns = [];
  #schemas;
  #chosenRoles = new Map(); // by column name; kept when the table is read again
  #suggestedTarget; // the target until the user chooses one

  constructor(schemas) {
    this.#schemas = schemas;
  }

  /** The [role, label] pairs, without AUTOMATIC. */
  get choices() {
    const entries = Object.entries(this.#schemas).filter(([, schema]) => schema["x-columns"]);
    return entries.map(([role, schema]) => [role, schema.title]);
  }

  /** Take the columns of a new preview. An unreadable column can be the suggested target, so that its error is seen. */
  setColumns(columns) {
    this.columns = columns;
    const candidates = columns.filter((column) => !column.left_out && column.kind !== "dates").map((column) => column.name);
    if (!candidates.includes(this.#suggestedTarget)) this.#suggestedTarget = candidates.at(-1);
  }

  setRole(columnName, role) {
    if (role !== AUTOMATIC && this.#schemas[role].type !== "array") {
      for (const [name, chosenRole] of this.#chosenRoles) if (chosenRole === role) this.#chosenRoles.delete(name);
    }
    this.#chosenRoles.set(columnName, role);
  }

  /** Return a map from each column's name to its role. */
  resolveRoles() {
    const hasChosenTarget = this.columns.some(({ name }) => this.#chosenRoles.get(name) === "target");
    const getDefaultRole = ({ name, problem }) => {
      if (!hasChosenTarget && name === this.#suggestedTarget) return "target";
      return problem ? "ignore" : AUTOMATIC;
    };
    return new Map(this.columns.map((column) => [column.name, this.#chosenRoles.get(column.name) ?? getDefaultRole(column)]));
  }

  getColumnNames(role) {
    return [...this.resolveRoles()].filter(([, columnRole]) => columnRole === role).map(([name]) => name);
  }

  getInputNames() {
    const roles = this.resolveRoles();
    const isInput = ({ name, left_out }) => (roles.get(name) === AUTOMATIC ? !left_out : ["input", "categorical"].includes(roles.get(name)));
    return this.columns.filter(isInput).map((column) => column.name);
  }

  /** Return the roles as [option, column] form entries. */
  toFormEntries() {
    const entries = [...this.resolveRoles()].map(([name, role]) => [role, name]);
    // The option `input` excludes every column that it does not list, so it must list the automatic inputs too.
    const inputNames = entries.some(([role]) => role === "input") ? this.getInputNames() : [];
    return [...entries.filter(([role]) => role !== AUTOMATIC && role !== "input"), ...inputNames.map((name) => ["input", name])];
  }
}
