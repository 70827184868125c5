mod search;
mod spelling;
