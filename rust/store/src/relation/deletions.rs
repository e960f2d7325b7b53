//! The deleted rows of a segment, as a bitmap whose clones share all the pages they agree on.

use std::sync::Arc;

use arrow_buffer::BooleanBuffer;

const PAGE_WORDS: usize = 64;
const PAGE_ROWS: usize = PAGE_WORDS * 64;
const BOOK_PAGES: usize = 32;

type Page = [u64; PAGE_WORDS];
type Book = [Option<Arc<Page>>; BOOK_PAGES];

#[derive(Clone, Default)]
pub(crate) struct Deletions {
    /// The first word is here and not in its page, so that a short segment needs none.
    first: u64,
    books: Option<Arc<Vec<Option<Arc<Book>>>>>,
    len: usize,
}

impl Deletions {
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline]
    fn page(&self, page: usize) -> Option<&Page> {
        self.books.as_ref()?.get(page / BOOK_PAGES)?.as_ref()?[page % BOOK_PAGES].as_deref()
    }

    #[inline]
    pub fn contains(&self, row: u32) -> bool {
        let row = row as usize;
        if row < 64 {
            return self.first >> row & 1 == 1;
        }
        self.page(row / PAGE_ROWS)
            .is_some_and(|page| page[row % PAGE_ROWS / 64] >> (row % 64) & 1 == 1)
    }

    /// Whether a row in `rows`, or one close by, is deleted.
    pub fn any_near(&self, rows: std::ops::Range<usize>) -> bool {
        let mut pages = rows.start / PAGE_ROWS..rows.end.div_ceil(PAGE_ROWS);
        (rows.start < 64 && self.first != 0) || pages.any(|page| self.page(page).is_some())
    }

    /// Whether each of the first `rows` rows is deleted.
    pub fn bits(&self, rows: usize) -> BooleanBuffer {
        let pages = (0..rows.div_ceil(PAGE_ROWS)).map(|page| self.page(page));
        let mut words = Vec::from_iter(pages.flat_map(|page| *page.unwrap_or(&[0; PAGE_WORDS])));
        words.first_mut().into_iter().for_each(|word| *word = self.first);
        BooleanBuffer::new(words.into(), 0, rows)
    }

    /// Whether the two are clones of one value.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.first == other.first
            && self.books.as_ref().map(Arc::as_ptr) == other.books.as_ref().map(Arc::as_ptr)
    }

    pub fn insert(&mut self, row: u32) {
        let word = if row < 64 { &mut self.first } else { self.word_mut(row as usize) };
        let is_new = *word >> (row % 64) & 1 == 0;
        *word |= 1 << (row % 64);
        self.len += usize::from(is_new);
    }

    fn word_mut(&mut self, row: usize) -> &mut u64 {
        let page = row / PAGE_ROWS;
        let books = Arc::make_mut(self.books.get_or_insert_default());
        if books.len() <= page / BOOK_PAGES {
            books.resize(page / BOOK_PAGES + 1, None);
        }
        let book = Arc::make_mut(books[page / BOOK_PAGES].get_or_insert_default());
        let page = book[page % BOOK_PAGES].get_or_insert_with(|| Arc::new([0; PAGE_WORDS]));
        &mut Arc::make_mut(page)[row % PAGE_ROWS / 64]
    }
}
